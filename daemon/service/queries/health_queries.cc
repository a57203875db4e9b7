
#include <re2/re2.h>
#include <sys/utsname.h>

#include "common/base/json.h"
#include "common/base/mlstack_version.h"
#include "daemon/health/metrics/families.h"
#include "daemon/service/queries/queries.h"

namespace mlstack::service {
namespace {

std::string HostName() {
  utsname names{};
  ::uname(&names);
  return Printable(names.nodename);
}

}  // namespace

v1::Machine DescribeMachine(health::Monitor& monitor, health::ProcessFinder& finder,
                            const v1::GetMachineRequest& request, std::optional<uid_t> viewer) {
  const auto snapshot = monitor.Look();
  v1::Machine machine = snapshot->inventory.machine;
  for (v1::Gpu& gpu : *machine.mutable_gpus()) {
    const auto& judged = snapshot->health.gpus();
    const auto own = std::ranges::find(judged, gpu.pci(), &v1::GpuHealth::pci);
    if (own != judged.end() && own->verdict() != v1::VERDICT_PASS)
      gpu.set_health(StrCat(Word(own->verdict()), ": ", own->reason()));
  }
  if (!request.processes()) return machine;
  const auto use = finder.Find(snapshot->inventory);
  for (v1::Gpu& gpu : *machine.mutable_gpus()) {
    const auto* found = Find(*use, gpu.pci());
    *gpu.mutable_processes() =
        found != nullptr ? health::ProcessesFor(viewer, *found) : v1::GpuProcesses();
  }
  return machine;
}

StatusOr<v1::Health> DescribeHealth(health::Monitor& monitor, const v1::GetHealthRequest& request) {
  v1::Health health = monitor.Look()->health;
  if (request.has_since()) {
    ASSIGN_OR_RETURN(*health.mutable_history(), monitor.History(request.since()));
  }
  return health;
}

StatusOr<v1::Metrics> GatherMetrics(health::Monitor& monitor, const store::Stacks& stacks,
                                    const v1::GetMetricsRequest& request) {
  constexpr size_t kLongestCluster = 128;
  static const RE2 kPrefix("([A-Za-z_][A-Za-z0-9_]{0,31})?");
  if (!RE2::FullMatch(request.amd_prefix(), kPrefix) || request.amd_prefix() == "mlstack_") {
    return BadInput(StrCat("`", OneLine(request.amd_prefix(), 40), "` cannot begin AMD's names"),
                    "use up to 32 letters, digits and underscores, such as amd_");
  }
  const auto snapshot = monitor.Look();
  health::Families families;
  health::AddOwnMetrics(*snapshot, stacks.ActiveIds(), families);
  if (request.amd_names()) {
    families.SetPrefix(request.amd_prefix());
    health::AddAmdMetrics(*snapshot, HostName(), OneLine(request.cluster(), kLongestCluster),
                          families);
  }
  v1::Metrics metrics;
  if (request.structured()) {
    families.CopyTo(metrics);
  } else {
    metrics.set_text(families.Text());
  }
  return metrics;
}

v1::Host DescribeHost(health::Monitor& monitor, const store::Stacks& stacks) {
  const auto snapshot = monitor.Latest();
  v1::Host host;
  host.set_name(HostName());
  host.set_health(snapshot->health.verdict());
  host.set_health_reason(snapshot->health.reason());
  const auto add = [&](const char* name, const std::string& version) {
    if (version.empty()) return;
    v1::NamedVersion& entry = *host.add_versions();
    entry.set_name(name);
    entry.set_version(version);
  };
  add("mlstack", kVersion);
  add("kernel", snapshot->inventory.machine.kernel());
  add("amdgpu", snapshot->inventory.driver_version.value_or(""));
  const v1::Generation active = stacks.ActiveOrEmpty("default").value_or(v1::Generation());
  add("rocm", active.recipe().rocm());
  for (const v1::Package& package : active.packages()) {
    if (package.name() == "torch") add("torch", package.version());
  }
  add("python", active.recipe().python().version());
  return host;
}

}  // namespace mlstack::service
