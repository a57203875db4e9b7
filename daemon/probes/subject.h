#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/base/process.h"
#include "daemon/health/sysfs/processes.h"
#include "mlstack/v1/generation.pb.h"

namespace mlstack::probes {

// What a run is of: a generation, a runtime and some GPUs.
struct Subject {
  struct Gpu {
    std::string pci;
    bool integrated = false;
    // ROCm gives it more than the firmware has set aside.
    bool shares_memory = false;
    // Its first partition's number under `environment`. Absent if ROCm cannot reach it.
    std::optional<size_t> device;
    // The generation was built for it.
    bool intended = false;
    // What sysfs shows to be keeping ROCm from it, or empty.
    std::string problem;
  };

  // Absent for a run on the system's ROCm alone.
  std::optional<v1::Generation> generation;
  // The path of libamdhip64, or "".
  std::string runtime;
  Variables environment;
  std::vector<Gpu> gpus;
  // WSL2 has no sysfs for its GPUs, so there the runtime's own list counts.
  bool wsl = false;
};

// The generation's own runtime, or "".
std::string StackRuntime(const Catalog& catalog, const v1::Generation& generation);
std::string SystemRuntime(const Catalog& catalog);

// Without `asked`, the GPUs are all that ROCm can reach and that are neither hidden by the
// generation nor `ignored`, and any that it was built for.
StatusOr<Subject> ChooseSubject(const health::Inventory& inventory,
                                std::optional<v1::Generation> generation, std::string runtime,
                                const Strings& asked, const Strings& ignored);

// Who or what keeps the GPU busy, or "".
std::string Occupation(const v1::Gpu& gpu, const health::GpuUse& use);

}  // namespace mlstack::probes
