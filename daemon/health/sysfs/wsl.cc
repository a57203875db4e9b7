#include "daemon/health/sysfs/wsl.h"

#include <re2/re2.h>

#include "common/base/files.h"
#include "common/python/report.h"
#include "daemon/base/resources.h"
#include "daemon/health/sysfs/names.h"
#include "daemon/jobs/workers.h"

namespace mlstack::health {

StatusOr<std::vector<Adapter>> ListAdapters(const std::string& sysroot, jobs::Workers& workers) {
  static const RE2 kIds(R"([\da-f:.]{12} [\da-f]{4} [\da-f]{4} [\da-f]{2})");
  std::vector<Adapter> adapters;
  const std::string library = JoinPath(sysroot, "usr/lib/wsl/lib/libdxcore.so");
  if (!Exists(JoinPath(sysroot, "dev/dxg")) || !Exists(library)) return adapters;
  jobs::Observer observer;
  observer.log = [&](const std::string& line) {
    const Adapter each = ParseReport(line).value_or(report::Report()).adapter();
    if (RE2::FullMatch(
            StrCat(each.pci(), " ", each.vendor(), " ", each.device(), " ", each.revision()), kIds))
      adapters.push_back(each);
  };
  ASSIGN_OR_RETURN(const jobs::Scratch scratch, workers.NewScratch());
  const jobs::WorkerSpec spec{.what = "asking Windows for its GPUs",
                              .scratch = scratch.path(),
                              .readable = {ParentOf(library)},
                              .gpus = true,
                              .runs_only_system_code = true,
                              .deadline = std::chrono::seconds(20)};
  ASSIGN_OR_RETURN(
      const jobs::WorkerExit exit,
      workers.RunCommand(
          spec, {"python3", "-I", "-c", base::Resource("tasks/scripts/list_adapters.py"), library},
          observer));
  if (exit.status != 0) return jobs::WorkerFailure(spec.what, exit, "run `wsl.exe --update`");
  return adapters;
}

void AddAdapters(const std::vector<Adapter>& adapters, const Catalog& catalog,
                 Inventory& inventory) {
  for (const Adapter& adapter : adapters) {
    if (adapter.vendor() != "1002" || inventory.cards.contains(adapter.pci())) continue;
    v1::Gpu& gpu = *inventory.machine.add_gpus();
    gpu.set_pci(adapter.pci());
    gpu.set_device_id("0x" + adapter.device());
    gpu.set_driver("dxgkrnl");
    gpu.set_name(MarketingName({.device_id = adapter.device(), .revision = adapter.revision()},
                               catalog, [] { return ""; }));
    if (adapter.memory_bytes() > 0) gpu.set_vram_bytes(adapter.memory_bytes());
    const catalog::Device* known = Find(catalog.device(), adapter.device());
    if (known != nullptr && !known->gfx().empty()) gpu.set_gfx(known->gfx());
    const catalog::Target* target = Find(catalog.target(), gpu.gfx());
    if (target != nullptr && target->has_integrated()) gpu.set_integrated(target->integrated());
    // Windows may take it away, which is no fault of the card's.
    inventory.cards[adapter.pci()] = {
        .instance = adapter.device(), .removable = true, .lent = true};
    if (target == nullptr || !target->wsl()) {
      gpu.set_problem("AMD's runtime for WSL2 does not support it");
      continue;
    }
    gpu.add_hip_indices(inventory.nodes.size());
    inventory.nodes.push_back(
        {.pci = adapter.pci(), .gfx = gpu.gfx(), .hip_index = gpu.hip_indices(0)});
  }
}

}  // namespace mlstack::health
