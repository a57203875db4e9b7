#include "daemon/probes/runner.h"

#include <cstring>

#include "common/base/mlstack_version.h"
#include "common/base/time.h"
#include "common/python/report.h"
#include "common/rocm/trials.h"
#include "daemon/base/gpu_name.h"

namespace mlstack::probes {

ProbeOrder QuickProbes() {
  return {.tests = {"host-copy", "vector-add", "device-copy", "memory", "gemm-fp32"},
          .quick = true};
}

std::pair<v1::ProbeOutcome, std::string> EndingOf(const jobs::WorkerExit& exit) {
  const auto last = std::find_if(exit.tail.rbegin(), exit.tail.rend(),
                                 [](const std::string& line) { return !IsReportLine(line); });
  const std::string said = last == exit.tail.rend() ? "" : ": " + OneLine(*last, 600);
  const char* signal = exit.status > 128 ? ::sigabbrev_np(exit.status - 128) : nullptr;
  if (signal != nullptr) return {v1::PROBE_OUTCOME_CRASH, StrCat("killed by SIG", signal, said)};
  return {v1::PROBE_OUTCOME_ERROR, StrCat("it ended with status ", exit.status, said)};
}

Runner::Runner(Prober& prober, jobs::Job& job, Subject subject, bool publish)
    : prober_(prober), job_(job), subject_(std::move(subject)), publish_(publish) {
  const v1::Generation generation = subject_.generation.value_or(v1::Generation());
  run_.set_created(Timestamp());
  if (subject_.generation) {
    run_.set_stack(generation.stack());
    run_.set_generation(generation.id());
  }
  const auto add = [&](const char* name, const std::string& version) {
    if (version.empty()) return;
    v1::NamedVersion& entry = *run_.add_versions();
    entry.set_name(name);
    entry.set_version(version);
  };
  add("mlstack", kVersion);
  add("kernel", prober_.monitor_.Latest()->inventory.machine.kernel());
  add("rocm", generation.recipe().rocm());
  for (const v1::Package& package : generation.packages()) {
    if (package.name() == "torch") add("torch", package.version());
  }
}

Status Runner::CheckIdle(string_view hint, const std::string& only) const {
  // The load is a mean over the last moments, which may have been those of an earlier run.
  constexpr int kLooks = 4;
  std::string why;
  for (int look = 0; look < kLooks; ++look) {
    if (look > 0) std::this_thread::sleep_for(std::chrono::milliseconds(500));
    const auto snapshot = prober_.monitor_.Look();
    const auto use = prober_.processes_.Find(snapshot->inventory);
    why.clear();
    for (const v1::Gpu& gpu : snapshot->inventory.machine.gpus()) {
      if (std::ranges::count(subject_.gpus, gpu.pci(), &Subject::Gpu::pci) == 0 ||
          (!only.empty() && only != gpu.pci()))
        continue;
      if (const std::string busy = Occupation(gpu, *use); !busy.empty() && why.empty())
        why = StrCat(base::DescribeGpu(gpu), " is ", busy);
    }
    if (why.empty()) return absl::OkStatus();
  }
  return Failure(Reason::kUnavailable, why, hint);
}

bool Runner::IsCrowded(const std::string& pci) const {
  if (!CheckIdle("", pci).ok()) return true;
  const auto snapshot = prober_.monitor_.Latest();
  const auto& gpus = snapshot->inventory.machine.gpus();
  const auto gpu = std::ranges::find(gpus, pci, &v1::Gpu::pci);
  return gpu != gpus.end() && gpu->vram_used_bytes() > gpu->vram_bytes() / 10 * 9;
}

void Runner::Add(v1::Trial trial) {
  v1::Device& device = *trial.mutable_device();
  if (device.name().empty()) {
    const auto snapshot = prober_.monitor_.Latest();
    const auto& gpus = snapshot->inventory.machine.gpus();
    const auto gpu = std::ranges::find(gpus, device.pci(), &v1::Gpu::pci);
    if (gpu != gpus.end()) device.set_name(gpu->name());
  }
  v1::JobEvent event;
  *event.mutable_trial() = *run_.add_trials() = std::move(trial);
  if (publish_) {
    job_.Publish(event);
  } else {
    job_.Log(TrialSummary(event.trial()));
  }
}

}  // namespace mlstack::probes
