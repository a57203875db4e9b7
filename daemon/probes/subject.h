// Chooses the subject of a diagnostic or benchmark: the generation, the HIP runtime and the GPUs
// that it tests.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/base/process.h"
#include "daemon/health/sysfs/processes.h"
#include "mlstack/v1/generation.pb.h"

namespace mlstack::probes {

struct Subject {
  struct Gpu {
    std::string pci;
    bool integrated = false;
    // An APU that ROCm lets use more memory than the firmware has set aside.
    bool shares_memory = false;
    // The HIP device number of its first partition under `environment`. Absent if ROCm cannot reach
    // it.
    std::optional<size_t> device;
    // The generation was built for it.
    bool intended = false;
    // Why ROCm cannot reach it according to sysfs, or empty.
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

// Returns the path of the generation's own libamdhip64, or "".
std::string StackRuntime(const Catalog& catalog, const v1::Generation& generation);
std::string SystemRuntime(const Catalog& catalog);

// Chooses the `asked` GPUs. If there are none, chooses those that the generation was built for, and
// those that ROCm can reach and the generation does not hide, less the `ignored` ones.
StatusOr<Subject> ChooseSubject(const health::Inventory& inventory,
                                std::optional<v1::Generation> generation, std::string runtime,
                                const Strings& asked, const Strings& ignored);

// Describes what keeps the GPU busy, or returns "" if it is idle.
std::string Occupation(const v1::Gpu& gpu, const health::GpuUse& use);

}  // namespace mlstack::probes
