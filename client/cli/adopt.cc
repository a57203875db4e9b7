#include "client/adopt/equivalent.h"
#include "client/adopt/retire.h"
#include "client/cli/install.h"
#include "client/user/owner.h"
#include "common/base/files.h"
#include "common/base/process.h"

namespace mlstack::cli {
namespace {

std::string OtherPackagesText(const v1::Adoption& adoption, const std::string& stack) {
  Strings words;
  for (const std::string& package : adoption.other_packages()) words.push_back(ShellQuote(package));
  const std::string packages = absl::StrJoin(words, " ");
  if (adoption.components().empty()) return "It has " + packages;
  // The old venv may well be here, under the usual name.
  std::string venv = ".venv";
  for (int number = 2; Exists(venv); ++number) venv = StrCat(".venv-", number);
  return StrCat("No component has the rest. For those, once the stack is installed:\n",
                "  mlstack venv ", venv, stack.empty() ? "" : " --stack " + ShellQuote(stack),
                " && ", venv, "/bin/python -m pip install ", packages);
}

void ShowFound(const Invocation& invocation, const v1::Adoption& adoption) {
  const auto show = invocation.dry_run && !invocation.json ? Print : Say;
  Table rows;
  for (const v1::NamedFact& component : adoption.components())
    rows.push_back({component.name(), component.value()});
  show(StrCat(
      "Read ", Commas(adoption.sources()), ".\n",
      rows.empty() ? "Nothing there is a component." : "Found:\n" + FormatTable(rows, "  ")));
  if (!adoption.other_packages().empty()) show(OtherPackagesText(adoption, invocation.stack));
  for (const std::string& notice : adoption.notices()) SayNotice(notice);
}

StatusOr<int> InstallEquivalent(Daemon& daemon, Invocation invocation, v1::Adoption& adoption) {
  v1::RouteRequest request;
  request.set_stack(invocation.stack);
  request.set_channel(invocation.channel);
  request.set_preferred_channel(adoption.channel());
  request.mutable_targets()->Assign(invocation.targets.begin(), invocation.targets.end());
  for (const v1::NamedFact& component : adoption.components())
    request.add_components(component.name() + "?");
  if (request.components().empty()) return 0;
  ASSIGN_OR_RETURN(const v1::Route route, daemon.Ask(request));
  for (const std::string& notice : route.notices()) SayNotice(*adoption.add_notices() = notice);
  invocation.on_result = [&](const v1::JobResult& result) { *adoption.add_results() = result; };
  return InstallRoute(daemon, invocation, route);
}

Status OfferRetirement(const Invocation& invocation, v1::Adoption& adoption) {
  if (adoption.retirements().empty()) return absl::OkStatus();
  std::string file;
  for (const v1::RetiredLine& line : adoption.retirements()) {
    if (std::exchange(file, line.path()) != line.path())
      Say(StrCat("\nThese lines of ", file, " do harm:"));
    Say(StrCat("  ", line.line(), "\n    ", line.reason()));
  }
  if (invocation.dry_run) return absl::OkStatus();
  if (!invocation.retire &&
      (invocation.yes || !Confirm("Disable them, after a backup?").value_or(false))) {
    Say("They are left as they are. `mlstack adopt --retire` disables them.");
    return absl::OkStatus();
  }
  RETURN_IF_ERROR(Retire(adoption));
  Say(StrCat("Disabled, from the next login on. The backups are ", Commas(adoption.backups()),
             "."));
  return absl::OkStatus();
}

StatusOr<int> RunAdopt(Daemon& daemon, const Invocation& invocation) {
  const std::string home =
      GetVariable("MLSTACK_USER_HOME").value_or(GetVariable("HOME").value_or("."));
  const std::string path = invocation.arguments.empty() ? home : invocation.arguments[0];
  ASSIGN_OR_RETURN(const Survey survey, AsOwnerOf(path, [&] { return TakeSurvey(path); }));
  ASSIGN_OR_RETURN(const v1::ComponentList catalog, daemon.Ask(v1::ListComponentsRequest()));
  ASSIGN_OR_RETURN(const v1::Rules rules, daemon.Ask(v1::GetRulesRequest()));
  v1::Adoption adoption = Equivalent(survey, catalog, rules);
  RETURN_IF_ERROR(RunAs(FirstOwner(survey.environment_files), [&] {
    FindRetirements(survey.environment_files, rules, adoption);
    return absl::OkStatus();
  }));
  ShowFound(invocation, adoption);
  ASSIGN_OR_RETURN(const int status, InstallEquivalent(daemon, invocation, adoption));
  // The old stack may need them, and stays in use if the new one has failed.
  if (status == 0 && !adoption.results().empty())
    RETURN_IF_ERROR(OfferRetirement(invocation, adoption));
  if (status == 0 && adoption.results().empty())
    Say("There is nothing to install, so the old install stays as it is.");
  if (invocation.json) PrintJson(adoption);
  return status;
}

constexpr std::array kAdoptFlags = {Flag{
    "--retire", &Invocation::retire, "Disable the old env file's harmful lines, after a backup"}};

}  // namespace

const Command kAdopt = {
    .name = "adopt",
    .summary = "Install the equivalent of a Rusty Stack or of any venv",
    .details = R"(It only reads the old files: it runs nothing of them and deletes nothing. What
this machine cannot run, and what would change the system, is left out with a
notice.

Examples:
  mlstack adopt --dry-run
  mlstack adopt ~/project/.venv --stack project)",
    .options = kStack | kSource | kConfirm | kJson | kVerbose | kPaths,
    .flags = kAdoptFlags,
    .arguments = {.name = "PATH", .help = "A venv, or a home (default: yours)", .most = 1},
    .run = RunAdopt};

}  // namespace mlstack::cli
