// Creates each of the screens.
#pragma once

#include "client/flows/job_flow.h"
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

// Shows a text. If `agree` is given, the key y closes the screen and calls `agree`.
ScreenPointer Dialogue(App& app, std::string title, std::string text,
                       std::function<void()> agree = nullptr);

// Shows a job's plan, its progress with the log, and its result.
ScreenPointer JobScreen(App& app, std::string title, flows::JobFlow flow);

template <typename Request>
ScreenPointer JobScreen(App& app, std::string title, const Request& request,
                        flows::Start start = flows::Start::kPlanFirst) {
  return JobScreen(app, std::move(title), flows::JobFlow(flows::JobFor(request, start)));
}

ScreenPointer Attached(App& app, const v1::JobSummary& job);

}  // namespace mlstack::tui
