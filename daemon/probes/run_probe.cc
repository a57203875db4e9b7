#include <array>
#include <set>

#include "common/rocm/trials.h"
#include "daemon/base/log.h"
#include "daemon/probes/judge.h"
#include "daemon/probes/kernel_cache.h"
#include "daemon/probes/load_watch.h"
#include "daemon/probes/program.h"
#include "daemon/probes/runner.h"
#include "daemon/probes/transcript.h"

namespace mlstack::probes {
namespace {

using Gpus = std::vector<Subject::Gpu>;

v1::Trial Unstarted(const std::string& pci, v1::ProbeOutcome outcome, const std::string& detail) {
  v1::Trial trial;
  trial.set_name("runtime");
  if (!pci.empty()) trial.mutable_device()->set_pci(pci);
  trial.set_outcome(outcome);
  trial.set_detail(detail);
  trial.set_next_step(NextStepAfter(outcome));
  return trial;
}

}  // namespace

// One process of the probe program.
class Runner::Attempt {
 public:
  Attempt(Runner& runner, const ProbeOrder& order, Gpus gpus)
      : runner_(runner),
        prober_(runner.prober_),
        order_(order),
        gpus_(std::move(gpus)),
        transcript_(runner.run_, [this](v1::Trial trial) { OnTrial(std::move(trial)); }) {}

  // Runs the program, and returns the GPUs that it did not reach.
  StatusOr<Gpus> Run(const std::string& program) {
    ASSIGN_OR_RETURN(const jobs::Scratch scratch, prober_.workers_.NewScratch());
    const Subject& subject = runner_.subject_;
    const std::string cache = JoinPath(prober_.config_.state_dir(), "kernels");
    Strings readable = {program, cache};
    if (subject.generation) readable.push_back(subject.generation->path());
    if (readable.size() == 2 || !IsWithin(subject.runtime, readable.back()))
      readable.push_back(ParentOf(subject.runtime));
    const jobs::Observer observer{
        .cancelled = [this] { return MustStop(); },
        .log = [this](const std::string& line) { OnLine(line); },
        .left_behind =
            [this](UniqueFd pipe) { stuck_ = std::make_shared<UniqueFd>(std::move(pipe)); }};
    const auto exit = prober_.workers_.RunCommand(
        {.what = "the probe",
         .scratch = scratch.path(),
         .readable = readable,
         .gpus = true,
         .environment = subject.environment,
         .deadline = std::chrono::seconds(order_.seconds) + std::chrono::hours(1)},
        Arguments(program, cache, scratch.path()), observer);
    if (!stuck_) base::LogIfFailed(KeepCompiledKernels(scratch.path(), cache));
    RETURN_IF_ERROR(runner_.job_.CheckCancelled());
    RETURN_IF_ERROR(Conclude(exit));
    return Unreached();
  }

 private:
  using Clock = std::chrono::steady_clock;

  Gpus Unreached() const {
    Gpus left = gpus_;
    std::erase_if(left, [&](const Subject::Gpu& gpu) { return reached_.contains(gpu.pci); });
    return left;
  }

  Strings Arguments(const std::string& program, const std::string& cache,
                    const std::string& scratch) const {
    Strings words = {program,
                     "--runtime",
                     runner_.subject_.runtime,
                     "--cache",
                     cache,
                     "--new-cache",
                     scratch,
                     "--seconds",
                     StrCat(order_.seconds),
                     "--test",
                     absl::StrJoin(order_.tests, ",")};
    words.insert(words.end(), {"--samples", StrCat(order_.samples)});
    if (order_.quick) words.emplace_back("--quick");
    for (const Subject::Gpu& gpu : gpus_) {
      words.insert(words.end(), {"--gpu", gpu.pci});
      if (gpu.integrated) words.insert(words.end(), {"--integrated", gpu.pci});
      if (gpu.shares_memory) words.insert(words.end(), {"--shared", gpu.pci});
    }
    return words;
  }

  void OnLine(const std::string& line) {
    if (transcript_.Take(line)) {
      heard_ = Clock::now();
    } else {
      runner_.job_.Log(line);
    }
  }

  void OnTrial(v1::Trial trial) {
    const std::string& pci = trial.device().pci();
    if (const auto hot = too_hot_.find(pci); stopping_ && hot != too_hot_.end()) {
      trial.set_outcome(v1::PROBE_OUTCOME_TOO_HOT);
      trial.set_detail("stopped: " + too_hot_.extract(hot).mapped());
    }
    if (trial.outcome() == v1::PROBE_OUTCOME_HANG && stuck_) prober_.stuck_gpus_.Add(pci, stuck_);
    // The runtime says only that it does not see a card. sysfs may have said why.
    const auto gpu = std::ranges::find(gpus_, pci, &Subject::Gpu::pci);
    if (trial.outcome() == v1::PROBE_OUTCOME_NO_DEVICE && gpu != gpus_.end() &&
        !gpu->problem.empty())
      trial.set_detail(gpu->problem);
    ApplyFloors(prober_.config_.probes(), trial);
    if (!IsSound(trial))
      trial.set_next_step(trial.name() == "peer-copy" ? kAfterPeerCopy
                                                      : NextStepAfter(trial.outcome()));
    reached_.insert(pci);
    ended_in_error_ = trial.outcome() == v1::PROBE_OUTCOME_ERROR;
    runner_.Add(std::move(trial));
  }

  void WatchSensors() {
    const Clock::time_point now = Clock::now();
    if (!stress_start_ && transcript_.HasBegun("stress")) {
      stress_start_ = now;
      for (const Subject::Gpu& gpu : gpus_) runner_.run_.add_loads()->set_pci(gpu.pci);
    } else if (now - watched_ < std::chrono::seconds(1)) {
      return;
    }
    watched_ = now;
    const auto snapshot = prober_.monitor_.Look();
    for (const Subject::Gpu& gpu : gpus_) {
      if (auto heat = heat_.Alarm(*snapshot, gpu.pci)) too_hot_[gpu.pci] = *heat;
    }
    for (v1::Load& load : *runner_.run_.mutable_loads())
      AddLoadSample(*snapshot, std::chrono::duration<double>(now - *stress_start_).count(), load);
  }

  bool MustStop() {
    // Test for a hang first: reading the sensors may take a while, and no output is read meanwhile.
    hung_ |= Clock::now() - heard_ > std::chrono::seconds(prober_.config_.probes().hang_s());
    if (!order_.quick) WatchSensors();
    return hung_ || !too_hot_.empty() || !runner_.job_.CheckCancelled().ok();
  }

  // If the process crashed, hung or was stopped, records that as the outcome of its unfinished
  // trials.
  Status Conclude(const StatusOr<jobs::WorkerExit>& exit) {
    v1::ProbeOutcome outcome = v1::PROBE_OUTCOME_CRASH;
    std::string detail;
    if (exit.ok()) {
      RETURN_IF_ERROR(CheckNotKilled("the probe", exit->status));
      // The probe stops at the runtime's first error, and leaves the other GPUs to a new process.
      const size_t left = Unreached().size();
      const bool orderly = left == 0 || (ended_in_error_ && left < gpus_.size());
      if (exit->status <= 1 && !transcript_.has_unfinished() && orderly && !reached_.empty())
        return absl::OkStatus();
      detail = EndingOf(*exit).second;
    } else if (!too_hot_.empty()) {
      stopping_ = true;
      transcript_.Abort(v1::PROBE_OUTCOME_SKIPPED, "stopped, since another GPU is too hot");
      while (!too_hot_.empty()) {
        v1::Trial trial = Unstarted(too_hot_.begin()->first, outcome, "");
        trial.set_name("cooling");
        OnTrial(std::move(trial));
      }
      gpus_.clear();
      return absl::OkStatus();
    } else if (hung_ || Is(Reason::kTimedOut, exit.status())) {
      outcome = v1::PROBE_OUTCOME_HANG;
      detail = StrCat(hung_ ? StrCat("no answer for ", prober_.config_.probes().hang_s(), " s")
                            : std::string(exit.status().message()),
                      stuck_ ? kUnkillable : "");
    } else {
      return exit.status();
    }
    if (transcript_.has_unfinished()) {
      transcript_.Abort(outcome, detail);
      return absl::OkStatus();
    }
    if (gpus_.empty()) OnTrial(Unstarted("", outcome, detail));
    const Gpus unreached = Unreached();
    for (const Subject::Gpu& gpu : unreached.empty() ? gpus_ : unreached)
      OnTrial(Unstarted(gpu.pci, outcome, detail));
    return absl::OkStatus();
  }

  Runner& runner_;
  Prober& prober_;
  const ProbeOrder& order_;
  Gpus gpus_;
  Transcript transcript_;
  std::set<std::string> reached_;
  Clock::time_point heard_ = Clock::now();
  bool ended_in_error_ = false;
  bool hung_ = false;
  std::shared_ptr<UniqueFd> stuck_;
  std::optional<Clock::time_point> stress_start_;
  Clock::time_point watched_;
  // Why each overheated GPU must stop, by PCI address.
  std::map<std::string, std::string> too_hot_;
  bool stopping_ = false;
  HeatGuard heat_;
};

Status Runner::Probe(const ProbeOrder& order) {
  // A fault on one card splits a run into several processes. So the two tests that involve all
  // cards follow in processes of their own, which have every card that passed the others.
  constexpr std::array kJointTests = {"peer-copy", "stress"};
  ProbeOrder part = order;
  std::erase_if(part.tests, [&](const std::string& test) { return Contains(kJointTests, test); });
  if (!part.tests.empty()) RETURN_IF_ERROR(ProbeSoundGpus(part));
  for (const char* test : kJointTests) {
    part.tests = {test};
    if (Contains(order.tests, test)) RETURN_IF_ERROR(ProbeSoundGpus(part));
  }
  return absl::OkStatus();
}

Status Runner::ProbeSoundGpus(const ProbeOrder& order) {
  const auto can_begin = [&](const std::string& pci) {
    if (std::ranges::any_of(run_.trials(), [&](const v1::Trial& trial) {
          return trial.outcome() == v1::PROBE_OUTCOME_TOO_HOT ||
                 (!IsSound(trial) && trial.name() != "peer-copy" &&
                  (pci.empty() || trial.device().pci() == pci));
        })) {
      return false;
    }
    const bool stuck = prober_.stuck_gpus_.Has(pci);
    if (stuck) Add(Unstarted(pci, v1::PROBE_OUTCOME_HANG, kStillStuck));
    if (!stuck && subject_.runtime.empty())
      Add(Unstarted(pci, v1::PROBE_OUTCOME_NO_RUNTIME, "neither the stack nor the system has HIP"));
    return !stuck && !subject_.runtime.empty();
  };
  Gpus gpus = subject_.gpus;
  std::erase_if(gpus, [&](const Subject::Gpu& gpu) { return !can_begin(gpu.pci); });
  const bool whatever_it_sees = subject_.wsl && subject_.gpus.empty() && can_begin("");
  if (gpus.empty() && !whatever_it_sees) return absl::OkStatus();

  run_.mutable_runtime()->set_path(Printable(subject_.runtime));
  ASSIGN_OR_RETURN(const jobs::Scratch folder, prober_.workers_.NewInputFolder());
  const std::string program = JoinPath(folder.path(), "mlstack-probe");
  RETURN_IF_ERROR(CreateFile(program, ProbeProgram(), 0555));
  do {
    ASSIGN_OR_RETURN(gpus, Attempt(*this, order, gpus).Run(program));
  } while (!gpus.empty());
  return absl::OkStatus();
}

}  // namespace mlstack::probes
