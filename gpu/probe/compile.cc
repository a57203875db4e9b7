#include <dlfcn.h>
#include <glob.h>

#include <array>
#include <filesystem>

#include "gpu/probe/code.h"
#include "gpu/probe/outcome.h"

namespace mlstack::probe {
namespace {

// Up to ROCm 6, hipRTC is inside the runtime. From ROCm 7 it is a library beside the runtime.
void* OpenCompiler(const Hip& hip) {
  if (::dlsym(hip.library, "hiprtcCreateProgram") != nullptr) return hip.library;
  const std::string pattern = std::filesystem::path(hip.path).replace_filename("libhiprtc.so*");
  glob_t found{};
  const std::string path =
      ::glob(pattern.c_str(), 0, nullptr, &found) == 0 ? found.gl_pathv[0] : "";
  ::globfree(&found);
  if (path.empty()) throw Stop(kNoKernel, "there is no ", pattern);
  void* library = ::dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) throw Stop(kNoKernel, "hipRTC does not load: ", ::dlerror());
  return library;
}

}  // namespace

std::string CompileKernels(const Hip& hip, const std::string& gfx) {
  void* library = OpenCompiler(hip);
  const auto call = [&]<typename... Types>(const std::string& name, Types... arguments) {
    void* function = ::dlsym(library, name.c_str());
    if (function == nullptr) throw Stop(kNoKernel, "hipRTC lacks ", name);
    return reinterpret_cast<int (*)(Types...)>(function)(arguments...);
  };
  void* program = nullptr;
  const char** const none = nullptr;
  const auto fetch = [&](const std::string& getter) {
    size_t size = 0;
    std::string bytes(call(getter + "Size", program, &size) == 0 ? size : 0, '\0');
    return !bytes.empty() && call(getter, program, bytes.data()) == 0 ? bytes : "";
  };
  if (call("hiprtcCreateProgram", &program, KernelSource(), "probe.hip", 0, none, none) != 0)
    throw Stop(kNoKernel, "hipRTC does not start");
  const std::string target = "--offload-arch=" + gfx;
  std::array options = {target.c_str(), "-O3", "-std=c++17"};
  if (call("hiprtcCompileProgram", program, static_cast<int>(options.size()), options.data()) != 0)
    throw Stop(kNoKernel, "hipRTC failed for ", gfx, ": ", fetch("hiprtcGetProgramLog").c_str());
  return fetch("hiprtcGetCode");
}

}  // namespace mlstack::probe
