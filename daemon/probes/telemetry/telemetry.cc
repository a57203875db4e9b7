#include "daemon/probes/telemetry/telemetry.h"

#include <absl/strings/str_replace.h>
#include <unistd.h>

#include <cmath>
#include <mutex>

#include "common/base/json.h"
#include "common/base/time.h"
#include "daemon/base/stored_json.h"
#include "daemon/base/url.h"
#include "daemon/probes/telemetry/payload.h"

namespace mlstack::probes {
namespace {

constexpr uint32_t kTelemetryFormat = 1;

// A token may be in the query too.
std::string WithoutSecrets(const std::string& url) {
  const std::string plain = base::WithoutCredentials(url);
  return plain.substr(0, plain.find('?'));
}

}  // namespace

std::string Telemetry::StatePath() const { return JoinPath(config_.state_dir(), "telemetry.json"); }

// A missing or damaged file means that telemetry is off.
StatusOr<telemetry::State> Telemetry::ReadState() const {
  telemetry::State state;
  if (!Exists(StatePath())) return state;
  const Status read = base::ReadStoredJson(StatePath(), kTelemetryFormat, state);
  if (Is(Reason::kDamaged, read)) return telemetry::State();
  RETURN_IF_ERROR(read);
  return state;
}

StatusOr<telemetry::State> Telemetry::ChangeState(
    const std::function<void(telemetry::State&)>& change) {
  const std::lock_guard lock(change_mutex_);
  ASSIGN_OR_RETURN(telemetry::State state, ReadState());
  change(state);
  state.set_format(kTelemetryFormat);
  RETURN_IF_ERROR(base::WriteStoredJson(StatePath(), state));
  return state;
}

telemetry::Payload Telemetry::PayloadHere(const v1::Run& run) {
  const double memory = 1.0 * ::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE);
  return PayloadOf(builtin_, monitor_.Latest()->inventory.machine,
                   {.cpu_cores = static_cast<uint32_t>(::sysconf(_SC_NPROCESSORS_ONLN)),
                    .ram_gb = static_cast<uint32_t>(std::ceil(memory / (1 << 30)))},
                   run);
}

v1::Telemetry Telemetry::Shown(const telemetry::State& state) {
  v1::Telemetry shown;
  shown.set_enabled(state.enabled());
  if (const std::string& url = config_.telemetry().url(); !url.empty())
    shown.set_endpoint(WithoutSecrets(url));
  shown.set_payload(ToJson(state.has_payload() ? state.payload() : PayloadHere({})) + "\n");
  if (!state.last_sent().empty()) shown.set_last_sent(state.last_sent());
  if (!state.last_failure().empty()) shown.set_last_failure(state.last_failure());
  return shown;
}

Status Telemetry::Send(const std::string& json, jobs::Job& job) {
  worker::Task task;
  task.mutable_post()->set_url(config_.telemetry().url());
  task.mutable_post()->set_json(json);
  ASSIGN_OR_RETURN(const jobs::Scratch scratch, workers_.NewScratch());
  return workers_.RunTask({.what = "the request",
                           .scratch = scratch.path(),
                           .network = true,
                           .deadline = std::chrono::seconds(30)},
                          task, job.Watch(), [](const worker::Event&) {});
}

Status Telemetry::Share(const v1::Run& run, jobs::Job& job) {
  ASSIGN_OR_RETURN(const telemetry::State state, ChangeState([&](telemetry::State& each) {
                     *each.mutable_payload() = PayloadHere(run);
                   }));
  const v1::Telemetry shown = Shown(state);
  if (!shown.enabled() || !shown.has_endpoint()) return absl::OkStatus();
  job.Step(StrCat("Sending telemetry to ", shown.endpoint()));
  const Status sent = Send(shown.payload(), job);
  const std::string failure = absl::StrReplaceAll(
      sent.message(), {{base::WithoutCredentials(config_.telemetry().url()), shown.endpoint()}});
  if (!sent.ok()) job.Notice("telemetry was not sent: " + failure);
  return ChangeState([&](telemetry::State& each) {
           each.set_last_failure(OneLine(failure, 400));
           if (sent.ok()) each.set_last_sent(Timestamp());
         })
      .status();
}

StatusOr<v1::Telemetry> Telemetry::Describe() {
  ASSIGN_OR_RETURN(const telemetry::State state, ReadState());
  return Shown(state);
}

StatusOr<v1::Telemetry> Telemetry::SetEnabled(bool enabled) {
  ASSIGN_OR_RETURN(const telemetry::State state,
                   ChangeState([&](telemetry::State& each) { each.set_enabled(enabled); }));
  return Shown(state);
}

void Telemetry::ShareStabilityRun(const v1::Run& run, jobs::Job& job) {
  if (const Status status = Share(run, job); !status.ok())
    job.Notice(StrCat("telemetry: ", status.message()));
}

}  // namespace mlstack::probes
