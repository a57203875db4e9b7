# Debian 12's polkit reads only /usr/share, so an install into /usr/local puts these files there.
set(MLSTACK_POLKIT_DIR "" CACHE STRING "Where polkit's actions and rules.d folders are")
install(CODE "
  set(polkit \"${MLSTACK_POLKIT_DIR}\")
  if(NOT polkit AND CMAKE_INSTALL_PREFIX STREQUAL /usr/local)
    set(polkit /usr/share/polkit-1)
  elseif(NOT polkit)
    set(polkit \"\${CMAKE_INSTALL_PREFIX}/share/polkit-1\")
  endif()
  file(INSTALL \"${CMAKE_CURRENT_SOURCE_DIR}/org.mlstack.policy\" DESTINATION \"\${polkit}/actions\")
  file(INSTALL \"${CMAKE_CURRENT_SOURCE_DIR}/50-mlstack.rules\" DESTINATION \"\${polkit}/rules.d\")
")
