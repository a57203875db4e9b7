// Takes a job through route, plan, confirm and apply, for both the command line and the screens.
#pragma once

#include "client/flows/consent.h"
#include "client/rpc/daemon.h"

namespace mlstack::flows {

enum class Start : uint8_t {
  // Makes the plan, and stops.
  kDryRun,
  // Makes the plan, asks, and then applies it.
  kPlanFirst,
  // Asks only if the job stops at a further plan, such as a repair.
  kAtOnce,
};

struct Job {
  std::function<StatusOr<v1::JobResult>(Daemon&, bool dry_run, const Consent&,
                                        const Daemon::OnEvent&)>
      run;
  Start start = Start::kAtOnce;
  bool takes_consent = false;
  // Whether to run the job even if its dry run had no plan. An install of what is already there
  // must still record that the components were asked for.
  bool runs_without_plan = true;
  // Set if the job is a part of an install.
  std::optional<v1::InstallPart> part;
};

// A request that has no plan to agree to always starts at once.
template <typename Request>
Job JobFor(const Request& request, Start start = Start::kPlanFirst) {
  constexpr bool kTakesConsent = requires { request.plan_digest(); };
  const auto run = [request](Daemon& daemon, [[maybe_unused]] bool dry_run,
                             [[maybe_unused]] const Consent& consent,
                             const Daemon::OnEvent& on_event) {
    Request sent = request;  // NOLINT(*-copy-initialization): only some requests are changed.
    if constexpr (kTakesConsent) {
      sent.set_dry_run(dry_run);
      consent.AddTo(sent);
    }
    return daemon.Run(sent, on_event);
  };
  return {
      .run = run, .start = kTakesConsent ? start : Start::kAtOnce, .takes_consent = kTakesConsent};
}

struct InstallOptions {
  Start start = Start::kPlanFirst;
  bool unseal = false;
  // These two apply to system packages.
  bool force = false;
  bool join_groups = false;
};

// Decides what happens next, and neither shows nor asks anything itself. A front end calls Run,
// passes the result to Record, and then does what Record returns.
class JobFlow {
 public:
  enum class Next : uint8_t {
    // Call Run again.
    kRun,
    // Show the result's plan and ask. If the user agrees, call Agree and then Run.
    kAsk,
    // Show the result, and then call StartNextPart and Run.
    kNextPart,
    // Show the result.
    kEnd,
  };

  explicit JobFlow(Job job) : jobs_{std::move(job)} {}
  // Asks the daemon where the components go. The flow has one part for each stack and one for the
  // system. It has none, and must not be run, if nothing can be installed.
  static StatusOr<JobFlow> Install(Daemon& daemon, const v1::RouteRequest& request,
                                   const InstallOptions& options);

  StatusOr<v1::JobResult> Run(Daemon& daemon, const Daemon::OnEvent& on_event) const {
    return job().run(daemon, planning(), consent_, on_event);
  }
  Next Record(const v1::JobResult& result);
  void Agree(const v1::JobResult& result, bool join_groups);
  void StartNextPart();

  // Returns the groups that the user should be offered to join, along with the result's plan.
  Strings GroupsToOffer(const v1::JobResult& result) const;
  // Whether Run makes only a plan.
  bool planning() const;
  const Job& job() const { return jobs_.at(current_); }
  size_t parts() const { return jobs_.size(); }
  // What the daemon said about the route, such as which components it left out.
  const Strings& notices() const { return notices_; }

 private:
  JobFlow() = default;

  std::vector<Job> jobs_;
  size_t current_ = 0;
  Consent consent_;
  bool join_groups_ = false;
  Strings notices_;
};

}  // namespace mlstack::flows
