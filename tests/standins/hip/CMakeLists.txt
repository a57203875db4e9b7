set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

find_package(CUDAToolkit QUIET)
if(NOT CUDAToolkit_NVCC_EXECUTABLE OR NOT TARGET CUDA::cuda_driver)
  message(STATUS "No nvcc: the stand-in for NVIDIA's GPUs is not built")
  return()
endif()
set(ptx ${CMAKE_CURRENT_BINARY_DIR}/kernels.ptx)
file(GLOB kernels ${PROJECT_SOURCE_DIR}/gpu/probe/kernels/*.h)
add_custom_command(
  OUTPUT ${ptx}
  COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -ptx -arch=compute_75 -std=c++17 --expt-relaxed-constexpr
          -I${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/nvidia_kernels.cu -o ${ptx}
  DEPENDS nvidia_kernels.cu portable.h ${kernels}
  VERBATIM)
add_library(hip_on_nvidia MODULE nvidia_runtime.cc)
mlstack_includes_files(nvidia_runtime.cc ${ptx})
target_compile_definitions(hip_on_nvidia PRIVATE MLSTACK_PTX_PATH="${ptx}")
target_link_libraries(hip_on_nvidia PRIVATE CUDA::cuda_driver)
set_target_properties(hip_on_nvidia PROPERTIES SKIP_BUILD_RPATH ON)
