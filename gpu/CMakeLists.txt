mlstack_sources(sources *.cc)
list(FILTER sources EXCLUDE REGEX "^probe/")
add_library(mlstack_gpu STATIC ${sources})
find_library(ZSTD_LIBRARY NAMES libzstd${MLSTACK_CLIENT_LIBRARY_SUFFIX} zstd REQUIRED)
find_library(Z_LIBRARY NAMES libz${MLSTACK_CLIENT_LIBRARY_SUFFIX} z REQUIRED)
# Debian 13's libelf.a lacks one of its own objects.
function(elf_links result library)
  try_compile(links SOURCE_FROM_CONTENT elf.c
    "#include <libelf.h>\nint main(void) { return elf_end(elf_memory(0, 0)); }\n"
    LINK_LIBRARIES ${library} ${ZSTD_LIBRARY} ${Z_LIBRARY} NO_CACHE)
  set(${result} ${links} PARENT_SCOPE)
endfunction()
find_library(ELF_LIBRARY NAMES libelf${MLSTACK_CLIENT_LIBRARY_SUFFIX} elf VALIDATOR elf_links
             REQUIRED)
set_property(GLOBAL APPEND PROPERTY MLSTACK_ARCHIVES ${ELF_LIBRARY} ${ZSTD_LIBRARY} ${Z_LIBRARY})
target_link_libraries(mlstack_gpu PUBLIC mlstack_common ${ELF_LIBRARY} ${ZSTD_LIBRARY} ${Z_LIBRARY})
target_precompile_headers(mlstack_gpu REUSE_FROM mlstack_common)
mlstack_unity(mlstack_gpu)

add_subdirectory(probe)
