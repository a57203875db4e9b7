mlstack_sources(sources *.cc)
add_library(mlstack_common STATIC ${sources} ${PROJECT_BINARY_DIR}/generated/version.cc)
target_link_libraries(mlstack_common PUBLIC mlstack_messages)
target_precompile_headers(mlstack_common PRIVATE cmake/pch.h)
