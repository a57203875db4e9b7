set(programs ${CMAKE_CURRENT_SOURCE_DIR}/../integrations/slurm-health-check.sh
             ${CMAKE_CURRENT_SOURCE_DIR}/../packaging/setup.sh)
foreach(target mlstack mlstackd mlstack-catalog mlstack-exporter mlstack-tui)
  list(APPEND programs $<TARGET_FILE:${target}>)
endforeach()
set(pages ${CMAKE_CURRENT_BINARY_DIR}/pages)
add_custom_command(
  OUTPUT ${pages}/man1/mlstack.1
  COMMAND ${CMAKE_COMMAND} -E rm -rf ${pages}
  COMMAND ${MLSTACK_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/make_pages.py ${pages} ${PROJECT_VERSION}
          ${programs}
  DEPENDS make_pages.py ${programs}
  VERBATIM)
add_custom_target(man_pages ALL DEPENDS ${pages}/man1/mlstack.1)
install(DIRECTORY ${pages}/ TYPE MAN)
