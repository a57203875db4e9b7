# Installs `path`.in under its name, with the folders of the programs filled in. That is done when
# installing, since `cmake --install --prefix` can still move them.
function(mlstack_install_template path destination)
  get_filename_component(name ${path} NAME)
  install(CODE "
    set(template \"${CMAKE_CURRENT_SOURCE_DIR}/${path}.in\")
    set(target \"${destination}/${name}\")
    set(CMAKE_INSTALL_FULL_BINDIR \"${CMAKE_INSTALL_BINDIR}\")
    set(CMAKE_INSTALL_FULL_SBINDIR \"${CMAKE_INSTALL_SBINDIR}\")")
  install(CODE [[
    foreach(path target CMAKE_INSTALL_FULL_BINDIR CMAKE_INSTALL_FULL_SBINDIR)
      if(NOT IS_ABSOLUTE "${${path}}")
        get_filename_component(${path} "${CMAKE_INSTALL_PREFIX}/${${path}}" ABSOLUTE)
      endif()
    endforeach()
    list(APPEND CMAKE_INSTALL_MANIFEST_FILES "${target}")
    string(PREPEND target "$ENV{DESTDIR}")
    set(before "")
    if(EXISTS "${target}")
      file(READ "${target}" before)
    endif()
    configure_file("${template}" "${target}" @ONLY NO_SOURCE_PERMISSIONS)
    file(READ "${target}" after)
    # bootstrap restarts the service only if it sees "Installing:".
    if(NOT before STREQUAL after)
      message(STATUS "Installing: ${target}")
    endif()]])
endfunction()
