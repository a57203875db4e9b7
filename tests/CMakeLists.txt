find_package(Catch2 REQUIRED)

mlstack_sources(sources unit/*.cc)
add_executable(unit_tests ${sources})
target_link_libraries(unit_tests PRIVATE mlstack_service mlstack_tasks mlstack_tui Catch2::Catch2WithMain)
target_compile_options(unit_tests PRIVATE -O0 -U_FORTIFY_SOURCE)
target_precompile_headers(unit_tests PRIVATE ${PROJECT_SOURCE_DIR}/common/cmake/pch.h unit/testing.h)

add_custom_target(benchmarks)
foreach(name load month)
  add_executable(bench_${name} EXCLUDE_FROM_ALL bench/${name}.cc)
  target_link_libraries(bench_${name} PRIVATE mlstack_health mlstack_client)
  add_dependencies(benchmarks bench_${name})
endforeach()

add_library(tripwire MODULE standins/tripwire.cc)
set_target_properties(tripwire PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
add_dependencies(unit_tests tripwire)

add_subdirectory(standins/hip)
add_subdirectory(virtual_gpu)
