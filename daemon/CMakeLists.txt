pkg_check_modules(DAEMON REQUIRED IMPORTED_TARGET libcrypto libcurl libisal libmicrohttpd libssl
                  libsystemd libzip prometheus-cpp-core sdbus-c++ sqlite3 tomlplusplus)

mlstack_embed(daemon/base/resources.h Resources)
mlstack_sources(sources *.cc)
list(REMOVE_ITEM sources main.cc tools/main.cc)
add_library(mlstack_daemon STATIC ${sources} resource_table.cc)
target_link_libraries(mlstack_daemon PUBLIC mlstack_gpu mlstack_internal_messages
                                            mlstack_services PkgConfig::DAEMON)
target_precompile_headers(mlstack_daemon PRIVATE ${PROJECT_SOURCE_DIR}/common/cmake/pch.h)
set(probe ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/mlstack-probe)
mlstack_includes_files(probes/program.cc ${probe})
set_source_files_properties(probes/program.cc PROPERTIES COMPILE_DEFINITIONS
                                                         MLSTACK_PROBE_PATH="${probe}")

add_executable(mlstackd main.cc)
target_link_libraries(mlstackd PRIVATE mlstack_daemon)
install(TARGETS mlstackd DESTINATION ${CMAKE_INSTALL_SBINDIR})

# It judges a catalog with the daemon's own code, and needs OpenSSL, which the client does without.
add_executable(mlstack-catalog tools/main.cc)
target_link_libraries(mlstack-catalog PRIVATE mlstack_daemon)
install(TARGETS mlstack-catalog)
