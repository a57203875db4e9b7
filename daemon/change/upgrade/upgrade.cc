#include "daemon/change/upgrade/upgrade.h"

#include "common/base/files.h"
#include "common/base/locations.h"
#include "common/base/mlstack_version.h"
#include "common/base/time.h"
#include "daemon/base/resources.h"
#include "daemon/base/stored_json.h"
#include "daemon/base/tree.h"
#include "daemon/base/url.h"
#include "daemon/catalog/signed/release_list.h"
#include "daemon/change/pipeline/fetch_text.h"
#include "daemon/change/pipeline/package_fetcher.h"
#include "daemon/change/system/environment_file.h"
#include "daemon/change/upgrade/installation.h"
#include "daemon/tasks/net/download.h"

namespace mlstack {
namespace {

constexpr uint32_t kUpgradeFormat = 1;
constexpr char kUnit[] = "mlstack-upgrade.service";

std::string UpgradeFolder(const Context& context) {
  return JoinPath(context.config.state_dir(), "upgrade");
}

StatusOr<Finished> RunSystemd(Strings command) {
  command[0] = FindProgram(command[0], kSystemPath).value_or(command[0]);
  return RunAndCapture({.argv = command});
}

// Only an answer counts as the end. When the switch stops this service, it may kill the question.
bool IsSwitching() {
  if (!RunsUnderSystemd()) return false;
  const auto asked = RunSystemd({"systemctl", "is-active", kUnit});
  return !asked.ok() ||
         !(asked->output.ends_with("inactive\n") || asked->output.ends_with("failed\n"));
}

// It keeps the sequence, so that an old list cannot be played again.
StatusOr<release::List> FetchReleaseList(Context& context, Job& job) {
  const UpgradeConfig& config = context.config.upgrade();
  const std::string path = JoinPath(context.config.state_dir(), "release-list.json");
  stored::RemoteCatalog state;
  if (Exists(path)) RETURN_IF_ERROR(ReadStoredJson(path, kUpgradeFormat, state));
  ASSIGN_OR_RETURN(const std::string text, FetchText(*context.workers, config.url(), job));
  ASSIGN_OR_RETURN(state,
                   Accept(UnderKeys(state, ToStrings(config.keys())), text, Now(), kReleaseList));
  state.set_format(kUpgradeFormat);
  RETURN_IF_ERROR(WriteStoredJson(path, state));
  return ParseReleaseList(state.signed_text(), "the release list");
}

StatusOr<Installation> Look(Context& context, Job& job) {
  const v1::Distro distro = context.scanner->Scan()->machine.distro();
  Installation installation = FindInstallation(distro);
  v1::Upgrade& upgrade = *job.result().mutable_upgrade();
  upgrade.set_from(kVersion);
  const std::string& url = context.config.upgrade().url();
  if (!installation.command.empty()) {
    upgrade.set_state(v1::UPGRADE_STATE_MANAGED);
    upgrade.set_command(installation.command);
  } else if (url.empty()) {
    return BadInput("no release list is configured",
                    "set [upgrade] in mlstackd.toml (docs/installing.md); in a checkout, run `git "
                    "pull && ./bootstrap status`");
  } else {
    const auto list = FetchReleaseList(context, job);
    RETURN_IF_ERROR(WithContext(list.status(), "cannot use the release list"));
    upgrade = ChooseUpgrade(*list, kVersion, PlatformOf(distro, ForThisMachine("", "").arch()),
                            installation.from_deb);
    if (upgrade.has_url()) upgrade.set_url(ResolveLink(url, upgrade.url()).value_or(""));
  }
  upgrade.set_format(kUpgradeFormat);
  return installation;
}

// Gives the file.
StatusOr<std::string> FetchRelease(Context& context, const v1::Upgrade& upgrade, Job& job) {
  job.Step("Fetching mlstack " + upgrade.to());
  worker::ResolveTask task;
  // For its login.
  task.mutable_routing()->set_channel_index(context.config.upgrade().url());
  v1::Package file;
  file.set_name("mlstack");
  file.set_url(upgrade.url());
  file.set_sha256(upgrade.sha256());
  RETURN_IF_ERROR(Stock(context, job, task).Fetch(file));
  return DownloadPath(context.DownloadsDir(), file.url());
}

Status BeginSwitch(Context& context, const Installation& installation, const std::string& file,
                   v1::Upgrade& upgrade) {
  const std::string folder = UpgradeFolder(context);
  // After a switch that did not end well, it holds the only copy of the old program and state.
  const auto last = Answer(context, v1::GetUpgradeRequest());
  if (last.ok() && last->state() == v1::UPGRADE_STATE_FAILED && Exists(JoinPath(folder, "state")) &&
      ::rename(folder.c_str(), StrCat(folder, "-", Now()).c_str()) != 0)
    return ErrnoError("cannot move ", folder, " aside");
  RETURN_IF_ERROR(RemoveTree(folder));
  RETURN_IF_ERROR(MakeDirs(folder, 0700));
  for (const char* script : {"switch.py", "program.py", "saved_state.py"})
    RETURN_IF_ERROR(
        CreateFile(JoinPath(folder, script), Resource(JoinPath("change/upgrade", script)), 0600));
  upgrade.set_state(v1::UPGRADE_STATE_RUNNING);
  upgrade.clear_detail();
  RETURN_IF_ERROR(WriteStoredJson(JoinPath(folder, "result.json"), upgrade));
  // Any user can read a unit's own variables, and a proxy's may hold a login.
  const std::string variables = JoinPath(folder, "environment");
  RETURN_IF_ERROR(CreateFile(variables, EnvironmentFileText(context.workers->network()), 0600));
  // If the switch is killed, it starts again and goes back.
  ASSIGN_OR_RETURN(
      const Finished started,
      RunSystemd({"systemd-run", "--quiet", "--collect", "--service-type=exec", "--unit", kUnit,
                  "--property=Restart=on-abnormal", "--property=EnvironmentFile=" + variables, "--",
                  "python3", "-Es", JoinPath(folder, "switch.py"),
                  installation.from_deb ? "deb" : "archive", file, installation.program}));
  if (started.status == 0) return absl::OkStatus();
  return Failure("cannot begin the upgrade: " + started.output,
                 "nothing was changed; mend that, and try again");
}

}  // namespace

Status CheckNotUpgrading(Context& context) {
  if (Answer(context, v1::GetUpgradeRequest()).value_or(v1::Upgrade()).state() !=
      v1::UPGRADE_STATE_RUNNING)
    return absl::OkStatus();
  return BadInput("mlstack is upgrading itself",
                  StrCat("try again once that is done: see `journalctl -u ", kUnit, "`"));
}

Status FindUpgrade(Context& context, const v1::FindUpgradeRequest& /*request*/, Job& job) {
  return Look(context, job).status();
}

Status StartUpgrade(Context& context, const v1::StartUpgradeRequest& request, Job& job) {
  ASSIGN_OR_RETURN(const Installation installation, Look(context, job));
  v1::Upgrade& upgrade = *job.result().mutable_upgrade();
  if (!request.sha256().empty() && request.sha256() != upgrade.sha256())
    return Failure(Reason::kChanged, "the newest release has changed since it was shown",
                   "run the command again");
  if (upgrade.state() != v1::UPGRADE_STATE_AVAILABLE) return absl::OkStatus();
  if (::geteuid() != 0 || !GetVariable("INVOCATION_ID") || !GetVariable("WATCHDOG_USEC")) {
    return BadInput("only the system's service can upgrade itself",
                    StrCat("install ", upgrade.url(), " yourself, and restart this daemon"));
  }
  RETURN_IF_ERROR(CheckNotUpgrading(context));
  ASSIGN_OR_RETURN(const std::string file, FetchRelease(context, upgrade, job));
  RETURN_IF_ERROR(job.CheckCancelled());
  return BeginSwitch(context, installation, file, upgrade);
}

StatusOr<v1::Upgrade> Answer(Context& context, const v1::GetUpgradeRequest& /*request*/) {
  const std::string path = JoinPath(UpgradeFolder(context), "result.json");
  if (!Exists(path))
    return Failure(Reason::kNotFound, "no upgrade has been started", "run `mlstack upgrade`");
  v1::Upgrade upgrade;
  RETURN_IF_ERROR(ReadStoredJson(path, kUpgradeFormat, upgrade));
  if (upgrade.state() != v1::UPGRADE_STATE_RUNNING || IsSwitching()) return upgrade;
  // It may have ended since.
  RETURN_IF_ERROR(ReadStoredJson(path, kUpgradeFormat, upgrade));
  if (upgrade.state() == v1::UPGRADE_STATE_RUNNING) {
    upgrade.set_state(v1::UPGRADE_STATE_FAILED);
    upgrade.set_detail(
        Exists(JoinPath(UpgradeFolder(context), "switching"))
            ? StrCat("it was cut short; the old program and state are in ", UpgradeFolder(context))
            : "it was cut short before anything was changed");
  }
  return upgrade;
}

}  // namespace mlstack
