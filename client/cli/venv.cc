#include <absl/strings/strip.h>
#include <re2/re2.h>

#include <filesystem>

#include "client/cli/enter.h"
#include "client/cli/leases.h"
#include "client/user/scripts.h"
#include "common/base/files.h"
#include "common/base/json.h"

namespace mlstack::cli {
namespace {

void ShowLeases(const v1::Leases& leases) {
  Table rows = {{"UID", "STACK", "GENERATION", "VENV"}};
  for (const v1::Lease& lease : leases.leases()) {
    rows.push_back(
        {StrCat(lease.uid()), lease.stack(), StrCat(lease.generation()), lease.holder()});
  }
  Print(leases.leases().empty() ? "No venv holds a generation." : FormatTable(rows));
}

std::string StackUnder(const std::string& venv) {
  static const RE2 kStackKey(R"re("stack":\s*"([\w.-]+)")re");
  std::string stack;
  RE2::PartialMatch(ReadValue(JoinPath(venv, kVenvMarker)).value_or(""), kStackKey, &stack);
  return stack;
}

StatusOr<int> MakeVenv(Daemon& daemon, Invocation invocation, const std::string& folder) {
  const std::string earlier_stack = StackUnder(folder);
  if (invocation.refresh && earlier_stack.empty()) {
    return BadInput(StrCat(folder, " is not a venv of mlstack's"),
                    "leave out --refresh to make one");
  }
  if (invocation.stack.empty()) invocation.stack = earlier_stack;
  ASSIGN_OR_RETURN(const v1::Launch launch, FindLaunch(daemon, invocation));
  RETURN_IF_ERROR(SetAsideMovedVenv(daemon, folder));
  // The generation that it was on is let go only once the venv has left it.
  v1::LeaseRequest lease;
  lease.set_holder(folder);
  lease.set_stack(launch.stack());
  lease.set_generation(launch.generation());
  RETURN_IF_ERROR(daemon.Ask(lease).status());
  const auto status =
      RunScript(launch.python().path(), "venv/make_venv.py",
                StrCat(R"({"folder": )", JsonString(folder), R"(, "client": )",
                       JsonString(Printable(ReadLink("/proc/self/exe").value_or(""))),
                       R"(, "hook": )", JsonString(ClientScripts().at("venv/_mlstack_venv.py")),
                       R"(, "guard": )", JsonString(ClientScripts().at("venv/_mlstack_guard.py")),
                       R"(, "launch": )", ToJson(launch), "}"));
  if (status.value_or(1) != 0) {
    lease.clear_generation();
    lease.clear_stack();
    lease.set_release(true);
    if (StackUnder(folder).empty()) daemon.Ask(lease).IgnoreError();
    return status.ok() ? StatusOr<int>(*status == 2 ? 2 : 1) : status;
  }
  lease.set_release(true);
  ASSIGN_OR_RETURN(const v1::Leases held, daemon.Ask(lease));
  RETURN_IF_ERROR(AdoptVenv(daemon, folder));
  RETURN_IF_ERROR(ReleaseDeletedVenvs(daemon, {.names_missing = false}));
  if (invocation.json) PrintJson(*std::ranges::find(held.leases(), folder, &v1::Lease::holder));
  if (invocation.quiet) return 0;
  Say(StrCat(folder, " is over generation ", launch.generation(), " of stack ", launch.stack(),
             ". Enter it with:\n  . ", ShellQuote(JoinPath(folder, "bin/activate"))));
  return 0;
}

// The venv's own Python runs this, when it finds itself in another folder.
StatusOr<int> KeepGeneration(Daemon& daemon, const Invocation& invocation,
                             const std::string& folder) {
  const std::string stack = StackUnder(folder);
  if (stack.empty())
    return BadInput(StrCat(folder, " is not a venv of mlstack's"), "leave out --keep to make one");
  RETURN_IF_ERROR(SetAsideMovedVenv(daemon, folder));
  v1::LeaseRequest lease;
  lease.set_holder(folder);
  lease.set_stack(invocation.stack.empty() ? stack : invocation.stack);
  lease.set_generation(invocation.keep.value_or(0));
  RETURN_IF_ERROR(daemon.Ask(lease).status());
  RETURN_IF_ERROR(AdoptVenv(daemon, folder));
  return Report(daemon, invocation, v1::LeaseRequest(), ShowLeases);
}

StatusOr<int> RunVenv(Daemon& daemon, const Invocation& invocation) {
  v1::LeaseRequest request;
  if (invocation.list) {
    RETURN_IF_ERROR(ReleaseDeletedVenvs(daemon, {}));
    return Report(daemon, invocation, request, ShowLeases);
  }
  if (invocation.arguments.empty() || invocation.arguments[0].empty())
    return BadInput("venv needs a DIR", "see `mlstack venv --help`");
  std::error_code error;
  const std::string path = std::filesystem::weakly_canonical(
      std::filesystem::absolute(invocation.arguments[0], error), error);
  if (error)
    return BadInput(StrCat("cannot use ", invocation.arguments[0], ": ", error.message()),
                    "name another folder");
  const std::string folder(path.size() > 1 ? absl::StripSuffix(path, "/") : path);
  if (folder != OneLine(folder, PATH_MAX) || absl::StrContains(folder, "\uFFFD") ||
      absl::StrContains(folder, ':')) {
    return BadInput("a venv's path cannot hold a colon, a control character or invalid UTF-8",
                    "name another folder");
  }
  if (!invocation.release)
    return invocation.keep ? KeepGeneration(daemon, invocation, folder)
                           : MakeVenv(daemon, invocation, folder);
  RETURN_IF_ERROR(ReleaseVenv(daemon, folder));
  return Report(daemon, invocation, request, ShowLeases);
}

constexpr std::array kVenvFlags = {
    Flag{"--refresh", &Invocation::refresh, "Only move a venv that exists"}, kGenerationFlag,
    Flag{"--list", &Invocation::list, "List your venvs (for root, everyone's)"},
    Flag{"--keep", &Invocation::keep, "Only have gc spare this generation for DIR", "N"},
    Flag{"--release", &Invocation::release,
         "Let gc have the generation under DIR; no file is touched"}};

}  // namespace

const Command kVenv = {
    .name = "venv",
    .summary = "Make a venv of your own over the stack, for pip and uv",
    .details = R"(It sees the stack's packages without copying them. In it, pip and uv refuse CUDA
packages and any other torch. It stays on its generation, which gc then spares.
Run it again to move the venv to the active one; your own packages stay.

Example:
  mlstack venv .venv && . .venv/bin/activate && pip install -r requirements.txt)",
    .options = kStack | kJson | kPaths,
    .flags = kVenvFlags,
    .arguments = {.name = "DIR",
                  .help = "A new folder, or a venv that this command made",
                  .most = 1},
    .run = RunVenv};

}  // namespace mlstack::cli
