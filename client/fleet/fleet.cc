#include "client/fleet/fleet.h"

#include <re2/re2.h>

#include "client/cli/since.h"
#include "client/fleet/fleet_text.h"
#include "client/fleet/hosts.h"
#include "client/fleet/reply.h"
#include "common/base/files.h"
#include "common/base/process.h"
#include "common/base/time.h"
#include "common/rocm/verdict.h"

namespace mlstack::fleet {
namespace {

// v1::HostReport has a field named after each.
constexpr std::array kReporting = {&cli::kHealth, &cli::kGpus, &cli::kStatus,
                                   &cli::kList,   &cli::kInfo, &cli::kHistory};

StatusOr<Strings> HostsOf(const cli::Invocation& invocation) {
  Strings hosts;
  for (const std::string& list : invocation.hosts) RETURN_IF_ERROR(AddHosts(list, "--host", hosts));
  if (const auto& file = invocation.hosts_file) {
    const auto text = *file == "-" ? ReadAll(STDIN_FILENO, "standard input", kLargestHostsFile)
                                   : ReadFile(*file, kLargestHostsFile);
    if (!text.ok()) {
      return BadInput(text.status().message(), "give --hosts-file a file with a host on each line");
    }
    RETURN_IF_ERROR(AddHosts(*text + "\n", *file, hosts));
  }
  if (hosts.empty() && invocation.hosts_file)
    return BadInput(StrCat(*invocation.hosts_file, " names no host"), "put a host on each line");
  if (hosts.empty()) return BadInput("no host is named", "write it like --host gpu1,gpu2");
  return hosts;
}

// ssh hands it to the remote user's shell as one string.
StatusOr<std::string> RemoteCommand(const cli::Command& command,
                                    const cli::Invocation& invocation) {
  if (&command == &cli::kHealth && !invocation.arguments.empty() && !invocation.clear) {
    return BadInput(StrCat("`", invocation.arguments[0], "` was not expected"),
                    "put commas between hosts: --host a,b");
  }
  if (invocation.watch || invocation.clear) {
    return BadInput("--watch and --clear work only on this machine",
                    "run them through ssh yourself, or put `watch` before this command");
  }
  std::string line = StrCat("mlstack ", command.name, " --json");
  if (invocation.processes) line += " --processes";
  if (invocation.since) {
    // The hosts may be in other time zones.
    ASSIGN_OR_RETURN(const int64_t since, ParseSince(*invocation.since, Now()));
    absl::StrAppend(&line, " --since ", Timestamp(since));
  }
  // Shells differ in how they quote anything but names.
  static const RE2 kName(R"(\w[\w.-]{0,63})");
  Strings names = invocation.arguments;
  if (!invocation.stack.empty()) {
    line += " --stack";
    names.insert(names.begin(), invocation.stack);
  }
  for (const std::string& name : names) {
    if (!RE2::FullMatch(Folded(name), kName)) {
      return BadInput(StrCat("`", OneLine(name, 60), "` is not a name"),
                      "use letters, digits, dots, dashes and underscores");
    }
    absl::StrAppend(&line, " ", Folded(name));
  }
  return line;
}

}  // namespace

bool IsFlag(string_view word) {
  return std::ranges::any_of(kFlags, [&](const cli::Flag& flag) { return flag.name == word; });
}

Strings CommandNames() {
  Strings names;
  for (const cli::Command* command : kReporting) names.emplace_back(command->name);
  return names;
}

bool Supports(const cli::Command& command) { return Contains(kReporting, &command); }

StatusOr<int> Run(const cli::Command& command, const cli::Invocation& invocation) {
  // Each takes two descriptors, of the usual 1,024.
  constexpr uint32_t kMostAtOnce = 256;
  if (invocation.parallel == 0 || invocation.parallel > kMostAtOnce || invocation.timeout_s == 0) {
    return BadInput(
        StrCat("--parallel must be from 1 to ", kMostAtOnce, ", and --timeout at least 1"),
        "leave them out to use the defaults");
  }
  ASSIGN_OR_RETURN(const Strings hosts, HostsOf(invocation));
  ASSIGN_OR_RETURN(const std::string remote, RemoteCommand(command, invocation));
  const auto ssh = FindProgram("ssh", GetVariable("PATH").value_or(kSystemPath));
  if (!ssh) return BadInput("--host needs ssh, which is not on PATH", "install OpenSSH's client");

  std::vector<Strings> commands;
  for (const std::string& host : hosts) {
    Strings& argv = commands.emplace_back(
        Strings{*ssh, "-T", "-o", "BatchMode=yes", "-o", "ClearAllForwardings=yes", "-o",
                StrCat("ConnectTimeout=", (invocation.timeout_s + 1) / 2)});
    std::ranges::move(SshDestination(host), std::back_inserter(argv));
    argv.push_back(remote);
  }
  v1::FleetReport fleet;
  RunBatch(commands, invocation.parallel, std::chrono::seconds(invocation.timeout_s),
           [&](size_t index, const Outcome& outcome) {
             *fleet.add_hosts() = ReadReply(hosts[index], command.name, outcome);
           });
  Summarize(fleet);
  if (invocation.json) {
    PrintJson(fleet);
  } else {
    Print(FleetText(fleet, invocation));
  }
  if (&command == &cli::kHealth) return ExitStatusOf(fleet.verdict());
  return std::ranges::any_of(fleet.hosts(), &v1::HostReport::has_error) ? 2 : 0;
}

}  // namespace mlstack::fleet
