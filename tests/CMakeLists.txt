find_package(Catch2 REQUIRED)

mlstack_sources(sources unit/*.cc)
add_executable(unit_tests ${sources})
target_link_libraries(unit_tests PRIVATE mlstack_daemon mlstack_client Catch2::Catch2WithMain)
target_compile_options(unit_tests PRIVATE -O0 -U_FORTIFY_SOURCE)
target_precompile_headers(unit_tests PRIVATE ${PROJECT_SOURCE_DIR}/common/pch.h unit/testing.h)
