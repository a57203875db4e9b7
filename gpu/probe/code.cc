#include "gpu/probe/code.h"

#include <poll.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <deque>
#include <fstream>
#include <mutex>
#include <vector>

#include "gpu/probe/outcome.h"
#include "gpu/probe/report.h"

namespace mlstack::probe {
namespace {

// Returns the code objects that may suit the GPU, best first. The runtime decides whether a generic
// one really does.
std::vector<CodeObject> Candidates(const Hip& hip, const std::string& gfx) {
  const int newest = hip.IsAtLeast(6, 4) ? 6 : (hip.IsAtLeast(6, 0) ? 5 : 4);
  std::vector<CodeObject> fitting;
  for (const CodeObject& code : BuiltInCode()) {
    std::string family(code.target.substr(0, code.target.rfind('-')));
    std::erase(family, '-');
    const bool generic = code.target.ends_with("-generic");
    if (code.version <= newest && (generic ? gfx.starts_with(family) : code.target == gfx))
      fitting.push_back(code);
  }
  std::ranges::sort(fitting, std::greater(), [&](const CodeObject& code) {
    return std::tuple(code.target == gfx, code.version, code.target.size());
  });
  return fitting;
}

std::string Contents(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

std::string HashOf(const std::string& text) {
  return Text(std::hex, std::hash<std::string>()(text));
}

// Returns the cached code object, or "" if its last line is not its hash. hipModuleLoadData takes
// no length, so it must never see a truncated file.
std::string ReadCached(const std::string& path) {
  const std::string file = Contents(path);
  const std::string image = file.substr(0, file.rfind('\n'));
  return file == Text(image, "\n", HashOf(image)) ? image : "";
}

std::string CompileInChild(const Hip& hip, const std::string& gfx) {
  const int output = ::memfd_create("kernels", 0);
  const std::string path = Text("/proc/self/fd/", output);
  const std::vector<const char*> words = {"mlstack-probe", "--runtime", hip.path.c_str(),
                                          "--compile",     gfx.c_str(), "--output",
                                          path.c_str(),    nullptr};
  pid_t child = 0;
  int status = 0;
  const int error = ::posix_spawn(&child, "/proc/self/exe", nullptr, nullptr,
                                  const_cast<char* const*>(words.data()), environ);
  while (error == 0 && ::waitpid(child, &status, WNOHANG) == 0) {
    ReportAlive();
    ::poll(nullptr, 0, 20);
  }
  std::string image = Contents(path);
  ::close(output);
  if (error != 0) throw Stop(kNoKernel, "hipRTC cannot be started: ", std::strerror(error));
  if (WIFSIGNALED(status))
    throw Stop(kNoKernel, "hipRTC was killed by SIG", ::sigabbrev_np(WTERMSIG(status)));
  if (status != 0 || image.empty()) throw Stop(kNoKernel, "hipRTC could not compile one");
  return image;
}

}  // namespace

Module LoadKernels(const Hip& hip, const std::string& gfx, const KernelCache& cache) {
  static std::mutex mutex;
  // The runtime may go on reading an image that it has loaded.
  static std::deque<std::string> images;
  const std::lock_guard lock(mutex);
  Module module;
  std::string refusal = "none is built in";
  for (const CodeObject& code : Candidates(hip, gfx)) {
    const int error = hip.load_module(&module.handle, code.image);
    module.origin = Text("built in for ", code.target);
    if (error == 0) return module;
    refusal = Text("the runtime refuses the built-in ones with ", hip.Explain(error));
  }

  const std::string name = Text("/", HashOf(Text(gfx, " ", hip.version, KernelSource())), ".co");
  for (const std::string& folder : {cache.write_to, cache.read_from}) {
    const std::string& image = images.emplace_back(folder.empty() ? "" : ReadCached(folder + name));
    if (image.empty() || hip.load_module(&module.handle, image.data()) != 0) continue;
    CountInKernelCache("hits");
    module.origin = "compiled by hipRTC earlier";
    return module;
  }
  try {
    const std::string& image = images.emplace_back(CompileInChild(hip, gfx));
    hip.Check(hip.load_module(&module.handle, image.data()), "loading hipRTC's");
    if (!cache.write_to.empty())
      std::ofstream(cache.write_to + name, std::ios::binary) << image << '\n' << HashOf(image);
  } catch (const Stop& stop) {
    CountInKernelCache("failures");
    throw Stop(kNoKernel, "no kernel for ", gfx, ": ", refusal, ", and ", stop.what());
  }
  CountInKernelCache("compiled");
  module.origin = "compiled by hipRTC";
  return module;
}

}  // namespace mlstack::probe
