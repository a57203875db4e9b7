find_package(Catch2 REQUIRED)

add_library(unit_testing STATIC unit/testing.cc)
target_link_libraries(unit_testing PUBLIC mlstack_common Catch2::Catch2WithMain)
target_compile_options(unit_testing PUBLIC -O0 -U_FORTIFY_SOURCE)
target_precompile_headers(unit_testing PRIVATE ${PROJECT_SOURCE_DIR}/common/cmake/pch.h
                                               unit/testing.h)

# Makes a test program of the folder unit/NAME. It links only the given libraries and what they use,
# so a layer that needs one above it fails to link.
function(unit_tests name)
  mlstack_sources(sources unit/${name}/*.cc)
  add_executable(unit_${name} ${sources})
  target_link_libraries(unit_${name} PRIVATE unit_testing ${ARGN})
  target_precompile_headers(unit_${name} REUSE_FROM unit_testing)
  add_test(NAME ${name} COMMAND unit_${name})
  # A running job asks logind to hold off shutdown, which a test must not do to its machine.
  set_tests_properties(${name} PROPERTIES TIMEOUT 300 ENVIRONMENT
    "DBUS_SYSTEM_BUS_ADDRESS=unix:path=/nonexistent;MLSTACK_SOURCE=${PROJECT_SOURCE_DIR}")
endfunction()

foreach(layer common base catalog plan store jobs health probes change service tasks tools)
  unit_tests(${layer} mlstack_${layer})
endforeach()
target_link_libraries(unit_change PRIVATE mlstack_tasks)
target_link_options(unit_change PRIVATE LINKER:--wrap=main)
# doctor's tests use the built-in catalog.
unit_tests(client mlstack_tui mlstack_catalog)
unit_tests(across_layers mlstack_tasks mlstack_client)

add_custom_target(benchmarks)
foreach(name load month)
  add_executable(bench_${name} EXCLUDE_FROM_ALL bench/${name}.cc)
  target_link_libraries(bench_${name} PRIVATE mlstack_health mlstack_client)
  add_dependencies(benchmarks bench_${name})
endforeach()

add_library(tripwire MODULE standins/tripwire.cc)
set_target_properties(tripwire PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)


add_subdirectory(standins/hip)
add_subdirectory(virtual_gpu)
