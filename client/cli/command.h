#pragma once

#include <optional>
#include <span>
#include <string>
#include <variant>

#include "client/render/terminal.h"
#include "client/rpc/daemon.h"

namespace mlstack::cli {

// What the command line said. Each command reads the options that it declares.
struct Invocation {  // NOLINT(*Padding): there is one, and its fields are by command.
  Strings arguments;
  std::string stack;
  std::string channel;
  Strings targets;
  std::string shell;
  bool json = false;
  bool yes = false;
  bool dry_run = false;
  bool verbose = false;

  bool scan_only = false;
  bool all_safe = false;
  bool include_experimental = false;
  bool unseal = false;
  bool all_stacks = false;
  bool full = false;
  bool enhanced = false;
  bool build = false;
  std::optional<uint32_t> keep;
  std::optional<uint32_t> keep_days;
  std::optional<uint32_t> generation;
  bool refresh = false;
  bool list = false;
  bool release = false;
  bool bundle = false;
  std::string output;
  bool write = false;
  bool remove = false;

  std::string python;
  Strings rocm;
  bool fix = false;
  bool undo = false;
  bool report = false;
  bool elsewhere = false;
  std::optional<uint32_t> job;

  std::optional<uint32_t> level;
  std::optional<uint32_t> seconds;
  Strings gpus;
  bool force = false;
  bool system = false;
  bool all = false;
  bool probes = false;
  bool compare = false;
  std::optional<uint32_t> before;
  std::optional<uint32_t> after;
  bool bench = false;
  std::optional<uint32_t> max_slowdown;
  bool run_tests = false;

  bool join_groups = false;
  bool unit = false;
  std::optional<uint32_t> port;
  // For a command that another one runs.
  bool quiet = false;
  // It takes each job's result, which is then not printed as JSON.
  std::function<void(const v1::JobResult&)> on_result;
  bool retire = false;
  std::string platform;

  bool processes = false;
  bool watch = false;
  bool brief = false;
  bool clear = false;
  std::optional<std::string> since;
  bool amd_names = false;
  std::string amd_prefix;
  std::string cluster;

  Strings hosts;
  std::optional<std::string> hosts_file;
  uint32_t timeout_s = 20;
  uint32_t parallel = 64;
};

// An option of one command.
struct Flag {
  const char* name;
  std::variant<bool Invocation::*, uint32_t Invocation::*, std::optional<uint32_t> Invocation::*,
               std::string Invocation::*, std::optional<std::string> Invocation::*,
               Strings Invocation::*>
      target;
  const char* help;
  // Null for a switch.
  const char* value_name = nullptr;
};

inline constexpr Flag kUnsealFlag{"--unseal", &Invocation::unseal,
                                  "Let torch, Triton and ROCm move (or MLSTACK_UNSEAL_CORE=1)"};
inline constexpr Flag kGenerationFlag{"--generation", &Invocation::generation,
                                      "This one, and not the active one", "N"};

inline constexpr Flag kPythonFlag{"--python", &Invocation::python,
                                  "An interpreter, or the folder of a venv or conda environment",
                                  "PATH"};

inline constexpr Flag kGpuFlag{"--gpu", &Invocation::gpus, "Only this GPU; may be repeated", "PCI"};
inline constexpr Flag kForceFlag{"--force", &Invocation::force, "Even on a GPU that is busy"};
inline constexpr Flag kSystemFlag{"--system", &Invocation::system,
                                  "Use the system's ROCm, and not the stack's"};

// Without --yes it asks, and fails unless the answer is yes.
Status AskToGoAhead(const Invocation& invocation);
bool WantsUnseal(const Invocation& invocation);
StatusOr<uint32_t> GenerationNumber(const std::string& word);

enum Option : uint16_t {
  kStack = 1U << 0U,
  kJson = 1U << 1U,
  // --channel and --target.
  kSource = 1U << 2U,
  // --dry-run and --yes.
  kConfirm = 1U << 3U,
  kVerbose = 1U << 4U,
  kShell = 1U << 5U,
  // Its arguments are another program's command line.
  kPassThrough = 1U << 6U,
  // It takes --yes, as the other changes do, and never asks.
  kNeverAsks = 1U << 7U,
  // Its arguments may be paths, which need not be UTF-8.
  kPaths = 1U << 8U,
};

inline constexpr int kMany = -1;

struct Arguments {
  const char* name = nullptr;
  const char* help = nullptr;
  int least = 0;
  int most = 0;
};

struct Command {
  const char* name;
  const char* summary;
  // The end of its --help.
  const char* details;
  unsigned int options = 0;
  std::span<const Flag> flags;
  Arguments arguments;
  // Gives the exit status, or an error that is yet to be shown.
  StatusOr<int> (*run)(Daemon&, const Invocation&);
};

extern const Command kInstall, kRemove, kRollback, kVerify, kStatus, kList, kInfo, kGpus, kHistory,
    kRun, kSubshell, kEnv, kHealth, kMetrics, kUpdate, kPin, kUnpin, kDiff, kGc, kVenv, kJobs,
    kAttach, kCancel, kRepair, kRefresh, kExport, kImport, kDoctor, kExplain, kInspect, kDiag,
    kBench, kReport, kTelemetry, kApp, kAdopt, kUpgrade;

// Asks about the invocation's stack, and prints the answer as JSON or through `show`.
template <typename Request, typename Show>
StatusOr<int> Report(Daemon& daemon, const Invocation& invocation, const Request& asked,
                     Show show) {
  Request request;
  request.MergeFrom(asked);
  if constexpr (requires { request.stack(); }) request.set_stack(invocation.stack);
  ASSIGN_OR_RETURN(const auto reply, daemon.Ask(request));
  if (invocation.json) {
    PrintJson(reply);
  } else {
    show(reply);
  }
  return 0;
}

}  // namespace mlstack::cli
