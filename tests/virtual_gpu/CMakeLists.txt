pkg_check_modules(DRM QUIET libdrm_amdgpu)
find_path(HSA_HEADERS hsa/amd_hsa_signal.h)
if(NOT DRM_FOUND OR NOT HSA_HEADERS)
  message(STATUS "No headers of libdrm or of the HSA runtime: the virtual GPU is not built")
  return()
endif()

# <linux/kfd_ioctl.h> includes <drm/drm.h>, which Debian 12 has only as libdrm's.
pkg_get_variable(drm_prefix libdrm includedir)
file(CREATE_LINK ${drm_prefix}/libdrm ${CMAKE_CURRENT_BINARY_DIR}/drm SYMBOLIC)

mlstack_sources(sources *.cc)
add_library(virtual_gpu MODULE ${sources})
target_include_directories(virtual_gpu SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}
                                                      ${DRM_INCLUDE_DIRS} ${HSA_HEADERS})
# Fortified jumps refuse to change stacks. Every process loads this library as it starts, so its
# thread-local variables can be reached without a call.
target_compile_options(virtual_gpu PRIVATE -O3 -fvisibility=hidden -fno-strict-aliasing
                                           -U_FORTIFY_SOURCE -ftls-model=initial-exec)
# The runtime must still be able to load a libstdc++ that is newer than the system's.
target_link_options(virtual_gpu PRIVATE -static-libstdc++ -static-libgcc LINKER:--exclude-libs,ALL)
target_link_libraries(virtual_gpu PRIVATE Threads::Threads)

# The tests lay this folder over /etc, since a worker's sandbox passes no LD_PRELOAD.
set(etc ${PROJECT_BINARY_DIR}/virtual_gpu_etc)
set_target_properties(virtual_gpu PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${etc})
file(CONFIGURE OUTPUT ${etc}/ld.so.preload CONTENT "/etc/libvirtual_gpu.so\n")
