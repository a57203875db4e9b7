#include <absl/strings/str_split.h>
#include <sys/ioctl.h>

#include <thread>

#include "client/cli/command.h"
#include "client/cli/since.h"
#include "client/render/gpu_text.h"
#include "common/base/json.h"
#include "common/base/process.h"
#include "common/base/time.h"
#include "common/rocm/verdict.h"

namespace mlstack::cli {
namespace {

std::string Shown(const v1::Health& health, const Invocation& invocation) {
  // More would scroll the verdict off the screen.
  constexpr int kMostGpusInFull = 2;
  std::string line = HealthLine(health.verdict(), health.reason());
  if (invocation.brief) return line;
  if (health.has_history()) return StrCat(line, "\n\n", HistoryText(health.history()));
  return HealthText(health, invocation.verbose || health.gpus_size() <= kMostGpusInFull);
}

v1::Health CouldNotTell(const Status& status) {
  v1::Health health;
  health.set_verdict(v1::VERDICT_UNKNOWN);
  health.set_reason(OneLine(status.message(), 71));
  health.set_time(Timestamp());
  *health.mutable_error() = ToProto(status);
  return health;
}

// Differs when a verdict does or a fault comes again, and not for a degree more.
std::string Gist(const v1::Health& health) {
  std::string gist = Word(health.verdict());
  for (const v1::HealthCheck& check : health.checks()) absl::StrAppend(&gist, check.id());
  for (const v1::GpuHealth& gpu : health.gpus()) {
    absl::StrAppend(&gist, gpu.pci(), gpu.verdict(), gpu.asleep());
    for (const v1::HealthCheck& check : gpu.checks()) {
      if (IsProblem(check.verdict())) absl::StrAppend(&gist, check.id(), check.verdict());
    }
    for (const v1::Fault& fault : gpu.faults()) absl::StrAppend(&gist, fault.id(), fault.count());
  }
  return gist;
}

// Draws over the last report, and leaves out what the terminal has no room for.
void Redraw(const v1::Health& health, const Invocation& invocation) {
  winsize size{};
  if (::ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0 || size.ws_row < 4 || size.ws_col < 20) {
    size = {.ws_row = 24, .ws_col = 80};
  }
  const size_t room = size.ws_row - 2;
  Strings lines = absl::StrSplit(Shown(health, invocation), '\n');
  if (lines.size() > room)
    lines = absl::StrSplit(HealthText(health, false), '\n', absl::SkipEmpty());
  lines.resize(std::min(lines.size(), room));
  lines.push_back(StrCat("At ", health.time(), ". Ctrl-C ends it."));
  std::string screen = "\x1b[H";
  for (const std::string& line : lines) {
    absl::StrAppend(&screen, OneLine(line, size.ws_col - 1), "\x1b[K\n");
  }
  PrintExactly(screen + "\x1b[J");
}

StatusOr<int> WatchHealth(Daemon& daemon, const Invocation& invocation) {
  const bool redraws = !invocation.json && !invocation.brief && ::isatty(STDOUT_FILENO) != 0 &&
                       GetVariable("TERM") != "dumb";
  std::optional<std::string> shown;
  const auto show = [&](const v1::Health& health) {
    const bool changed = std::exchange(shown, Gist(health)) != shown;
    if (redraws) {
      Redraw(health, invocation);
    } else if (changed && invocation.json) {
      Print(ToJsonLine(health));
    } else if (changed) {
      Print(StrCat(health.time(), " ", Shown(health, invocation), invocation.brief ? "" : "\n"));
    }
    return !OutputFailed();
  };
  while (true) {
    Status status = daemon.Watch(show);
    if (status.ok()) return 1;
    if (!shown || !Is(Reason::kUnavailable, status)) return status;
    if (!show(CouldNotTell(status))) return 1;
    std::this_thread::sleep_for(std::chrono::seconds(1));
  }
}

StatusOr<int> ClearHealth(Daemon& daemon, const Invocation& invocation) {
  v1::ClearFaultsRequest request;
  request.mutable_gpus()->Assign(invocation.arguments.begin(), invocation.arguments.end());
  return Report(daemon, invocation, request, [](const v1::ClearedFaults& reply) {
    Print(reply.cleared().empty() ? "No fault was remembered."
                                  : FormatTable(EventTable(reply.cleared())));
    Print(StrCat("Now ", HealthLine(reply.health().verdict(), reply.health().reason())));
  });
}

StatusOr<int> RunHealth(Daemon& daemon, const Invocation& invocation) {
  constexpr char kSeeHelp[] = "see `mlstack health --help`";
  if (int{invocation.watch} + int{invocation.clear} + int{invocation.since.has_value()} > 1) {
    return BadInput("--watch, --since and --clear cannot be combined", kSeeHelp);
  }
  if (invocation.clear) return ClearHealth(daemon, invocation);
  if (!invocation.arguments.empty()) return BadInput("only --clear takes GPUs", kSeeHelp);
  if (invocation.watch) return WatchHealth(daemon, invocation);

  v1::GetHealthRequest request;
  if (invocation.since) {
    ASSIGN_OR_RETURN(const int64_t since, ParseSince(*invocation.since, Now()));
    request.set_since(since);
  }
  const StatusOr<v1::Health> health = daemon.Ask(request);
  if (!health.ok()) {
    // Schedulers read only standard output, and 1 would say that a GPU has failed.
    const v1::Health unknown = CouldNotTell(health.status());
    Print(invocation.json ? ToJson(unknown) : HealthLine(unknown.verdict(), unknown.reason()));
    SayError(health.status());
    return 2;
  }
  Print(invocation.json ? ToJson(*health) : Shown(*health, invocation));
  return ExitStatusOf(health->verdict());
}

constexpr std::array kHealthFlags = {
    Flag{"-v,--verbose", &Invocation::verbose, "Show every check, however many GPUs there are"},
    Flag{"--brief", &Invocation::brief, "Print only the first line"},
    Flag{"--watch", &Invocation::watch, "Keep showing it; into a pipe, only when it changes"},
    Flag{"--since", &Invocation::since, "Show what has happened since then (alone: 24h)", "TIME"},
    Flag{"--clear", &Invocation::clear, "Forget the remembered faults, and GPUs that are gone"}};

}  // namespace

const Command kHealth = {
    .name = "health",
    .summary = "Say whether the GPUs are well, with the evidence and the next step",
    .details =
        R"(The exit status is 0 for pass and warn, 1 for fail, and 2 for unknown. The first
line gives the reason in at most 80 characters. A sleeping card is never woken.

Examples:
  mlstack health --since 7d
  sudo mlstack health --clear 0000:03:00.0
  mlstack --host 'gpu[01-16]' health)",
    .options = kJson,
    .flags = kHealthFlags,
    .arguments = {.name = "PCI", .help = "With --clear: only these GPUs", .most = kMany},
    .run = RunHealth};

}  // namespace mlstack::cli
