#pragma once

#include "client/flows/consent.h"
#include "client/tui/app.h"

namespace mlstack::tui {

using ScreenPointer = std::shared_ptr<Screen>;

// The dashboard's tabs.
ScreenPointer StacksTab(App& app);
ScreenPointer UpdatesTab(App& app);
ScreenPointer GpusTab(App& app);
ScreenPointer DoctorTab(App& app);
ScreenPointer BenchTab(App& app);
ScreenPointer JobsTab(App& app);

// The steps of an install, each of which leads to the next.
ScreenPointer HardwareStep(App& app);
ScreenPointer PreflightStep(App& app);
ScreenPointer ChannelStep(App& app);
ScreenPointer ComponentsStep(App& app, const std::string& channel);

// Shows a text. With `agree`, y closes it and calls that.
ScreenPointer Dialogue(App& app, std::string title, std::string text,
                       std::function<void()> agree = nullptr);

struct JobOrder {
  std::string title;
  // Without a digest, the consent asks only for the plan.
  std::function<StatusOr<v1::JobResult>(Daemon&, const Consent&, const Daemon::OnEvent&)> run;
  // Whether there is a plan to show and agree to first.
  bool plans = false;
  // Called in place of a return to the dashboard, once the job has succeeded.
  std::function<void()> then;
  // Shown with the plan and the result.
  Strings notices;
};
// Shows the plan, the progress with the log, and the checks.
ScreenPointer JobScreen(App& app, JobOrder order);

template <typename Request>
JobOrder OrderFor(const std::string& title, const Request& asked) {
  constexpr bool kPlans = requires { asked.plan_digest(); };
  return {.title = title,
          .run =
              [asked](Daemon& daemon, const Consent& consent, const Daemon::OnEvent& on_event) {
                Request request = asked;  // NOLINT(*-copy-initialization): some kinds are changed.
                if constexpr (kPlans) consent.AddTo(request);
                return daemon.Run(request, on_event);
              },
          .plans = kPlans};
}

ScreenPointer Attached(App& app, const v1::JobSummary& job);

}  // namespace mlstack::tui
