mlstack_sources(sources *.cc)
add_library(mlstack_common STATIC ${sources})
target_link_libraries(mlstack_common PUBLIC mlstack_messages)
target_precompile_headers(mlstack_common PRIVATE pch.h)
