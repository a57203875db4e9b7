# The kernels as one text, which is what both clang and hipRTC compile.
set(source "")
foreach(part arguments amdgcn streams gemm layers)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS kernels/${part}.h)
  file(READ kernels/${part}.h text)
  string(REGEX REPLACE "#(pragma once|include )[^\n]*\n" "" text "${text}")
  string(APPEND source "${text}")
endforeach()
set(out ${CMAKE_CURRENT_BINARY_DIR})
file(CONFIGURE OUTPUT ${out}/kernels.hip CONTENT "@source@" @ONLY)

find_program(MLSTACK_GPU_COMPILER
  NAMES clang++-22 clang++-21 clang++-20 clang++-19 amdclang++ clang++ PATHS /opt/rocm/bin
  DOC "The clang that compiles the probe's kernels, or OFF")
set(compile ${MLSTACK_GPU_COMPILER} -x hip -std=c++17 -O3 -nogpulib -nogpuinc --cuda-device-only
            --no-gpu-bundle-output ${out}/kernels.hip)
set(known "")
if(MLSTACK_GPU_COMPILER)
  # This also tries the linker, which is a package of its own.
  execute_process(COMMAND ${compile} --offload-arch=gfx1030 -o ${out}/trial.co
                  RESULT_VARIABLE failed ERROR_QUIET)
  if(NOT failed)
    execute_process(COMMAND ${MLSTACK_GPU_COMPILER} --target=amdgcn-amd-amdhsa -nogpulib
                            --print-supported-cpus OUTPUT_VARIABLE known ERROR_VARIABLE known)
  endif()
endif()
string(REGEX MATCHALL "gfx[-0-9a-z]+" known "${known}")

set(catalog ${PROJECT_SOURCE_DIR}/daemon/catalog/builtin/targets.toml)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${catalog})
file(STRINGS ${catalog} targets REGEX "^gfx")
list(TRANSFORM targets REPLACE " .*" "")
set(generic ${known})
list(FILTER generic INCLUDE REGEX "-generic$")

set(objects "")
set(missing "")
set(images "")
set(rows "")
foreach(target IN LISTS targets generic)
  # Generic targets need version 6 of the format, and ROCm 5 reads only 4.
  set(versions 5)
  if(NOT target IN_LIST known)
    list(APPEND missing ${target})
    continue()
  elseif(target IN_LIST generic)
    set(versions 6)
  elseif(target MATCHES "^gfx(8|90|10|110)")
    set(versions 5 4)
  endif()
  foreach(version IN LISTS versions)
    string(MAKE_C_IDENTIFIER "${target}_v${version}" name)
    add_custom_command(
      OUTPUT ${name}.co
      COMMAND ${compile} -w -mcode-object-version=${version} --offload-arch=${target} -o ${name}.co
      DEPENDS ${out}/kernels.hip
      VERBATIM)
    list(APPEND objects ${out}/${name}.co)
    string(APPEND images "MLSTACK_INCLUDE_FILE(${name}, \"${out}/${name}.co\");\n")
    string(APPEND rows "      {\"${target}\", ${version}, ${name}},\n")
  endforeach()
endforeach()
if(missing)
  list(JOIN missing " " missing)
  message(WARNING "No clang here compiles the probe's kernels for ${missing}. On those GPUs the "
                  "probe will compile them with hipRTC. To build them in, install clang-22 and "
                  "lld-22, and remove the build folder.")
endif()

file(CONFIGURE OUTPUT ${out}/built_in_code.cc @ONLY CONTENT [[
#include "common/base/include_file.h"
#include "gpu/probe/code.h"

MLSTACK_INCLUDE_FILE(kernel_source, "@out@/kernels.hip");
@images@
const char* mlstack::probe::KernelSource() { return kernel_source; }

std::span<const mlstack::probe::CodeObject> mlstack::probe::BuiltInCode() {
  static const std::vector<CodeObject> objects = {
@rows@  };
  return objects;
}
]])
mlstack_includes_files(${out}/built_in_code.cc ${out}/kernels.hip ${objects})

mlstack_sources(sources *.cc)
add_executable(mlstack-probe ${sources} ${out}/built_in_code.cc)
target_link_libraries(mlstack-probe PRIVATE mlstack::system Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(mlstack-probe PRIVATE -static-libstdc++ -static-libgcc -s)
mlstack_unity(mlstack-probe)
