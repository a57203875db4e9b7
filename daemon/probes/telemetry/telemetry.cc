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

namespace mlstack {
namespace {

constexpr uint32_t kTelemetryFormat = 1;

std::string StatePath(const Context& context) {
  return JoinPath(context.config.state_dir(), "telemetry.json");
}

// Consent that cannot be read was not given.
StatusOr<telemetry::State> ReadState(const Context& context) {
  telemetry::State state;
  if (!Exists(StatePath(context))) return state;
  const Status read = ReadStoredJson(StatePath(context), kTelemetryFormat, state);
  if (Is(Reason::kDamaged, read)) return telemetry::State();
  RETURN_IF_ERROR(read);
  return state;
}

StatusOr<telemetry::State> ChangeState(const Context& context,
                                       const std::function<void(telemetry::State&)>& change) {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  ASSIGN_OR_RETURN(telemetry::State state, ReadState(context));
  change(state);
  state.set_format(kTelemetryFormat);
  RETURN_IF_ERROR(WriteStoredJson(StatePath(context), state));
  return state;
}

telemetry::Payload PayloadHere(Context& context, const v1::Run& run) {
  const double memory = 1.0 * ::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE);
  return PayloadOf(context.catalog->builtin(), context.monitor->Latest()->inventory.machine,
                   {.cpu_cores = static_cast<uint32_t>(::sysconf(_SC_NPROCESSORS_ONLN)),
                    .ram_gb = static_cast<uint32_t>(std::ceil(memory / (1 << 30)))},
                   run);
}

// A token may be in the query too.
std::string WithoutSecrets(const std::string& url) {
  const std::string plain = WithoutCredentials(url);
  return plain.substr(0, plain.find('?'));
}

v1::Telemetry Shown(Context& context, const telemetry::State& state) {
  v1::Telemetry shown;
  shown.set_enabled(state.enabled());
  if (const std::string& url = context.config.telemetry().url(); !url.empty())
    shown.set_endpoint(WithoutSecrets(url));
  shown.set_payload(ToJson(state.has_payload() ? state.payload() : PayloadHere(context, {})) +
                    "\n");
  if (!state.last_sent().empty()) shown.set_last_sent(state.last_sent());
  if (!state.last_failure().empty()) shown.set_last_failure(state.last_failure());
  return shown;
}

Status Send(Context& context, const std::string& json, Job& job) {
  worker::Task task;
  task.mutable_post()->set_url(context.config.telemetry().url());
  task.mutable_post()->set_json(json);
  ASSIGN_OR_RETURN(const Scratch scratch, context.workers->NewScratch());
  return context.workers->RunTask({.what = "the request",
                                   .scratch = scratch.path(),
                                   .network = true,
                                   .deadline = std::chrono::seconds(30)},
                                  task, job.Watch(), [](const worker::Event&) {});
}

Status Share(Context& context, const v1::Run& run, Job& job) {
  ASSIGN_OR_RETURN(const telemetry::State state, ChangeState(context, [&](telemetry::State& each) {
                     *each.mutable_payload() = PayloadHere(context, run);
                   }));
  const v1::Telemetry shown = Shown(context, state);
  if (!shown.enabled() || !shown.has_endpoint()) return absl::OkStatus();
  job.Step(StrCat("Sending telemetry to ", shown.endpoint()));
  const Status sent = Send(context, shown.payload(), job);
  const std::string failure = absl::StrReplaceAll(
      sent.message(), {{WithoutCredentials(context.config.telemetry().url()), shown.endpoint()}});
  if (!sent.ok()) job.Notice("telemetry was not sent: " + failure);
  return ChangeState(context,
                     [&](telemetry::State& each) {
                       each.set_last_failure(OneLine(failure, 400));
                       if (sent.ok()) each.set_last_sent(Timestamp());
                     })
      .status();
}

}  // namespace

StatusOr<v1::Telemetry> Answer(Context& context, const v1::GetTelemetryRequest& /*request*/) {
  ASSIGN_OR_RETURN(const telemetry::State state, ReadState(context));
  return Shown(context, state);
}

StatusOr<v1::Telemetry> Answer(Context& context, const v1::SetTelemetryRequest& request) {
  ASSIGN_OR_RETURN(const telemetry::State state, ChangeState(context, [&](telemetry::State& each) {
                     each.set_enabled(request.enabled());
                   }));
  return Shown(context, state);
}

void ShareStabilityRun(Context& context, const v1::Run& run, Job& job) {
  if (const Status status = Share(context, run, job); !status.ok())
    job.Notice(StrCat("telemetry: ", status.message()));
}

}  // namespace mlstack
