install(PROGRAMS setup.sh TYPE SBIN RENAME mlstack-setup)
if(NOT MLSTACK_RELEASE_LIBRARIES)
  return()
endif()

install(PROGRAMS ${MLSTACK_RELEASE_LIBRARIES}/bin/bwrap DESTINATION libexec/mlstack)

get_property(archives GLOBAL PROPERTY MLSTACK_ARCHIVES)
set(notices ${CMAKE_CURRENT_BINARY_DIR}/notices)
add_custom_command(
  OUTPUT ${notices}/README
  COMMAND release/notices.sh ${notices} ${MLSTACK_RELEASE_LIBRARIES} ${archives}
  DEPENDS release/notices.sh ${archives}
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
  VERBATIM)
add_custom_target(notices ALL DEPENDS ${notices}/README)
install(DIRECTORY ${notices} TYPE DOC)
