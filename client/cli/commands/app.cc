#include <absl/strings/str_replace.h>

#include "client/cli/enter.h"
#include "client/venv/make.h"
#include "common/base/files.h"
#include "common/base/process.h"

namespace mlstack::cli {
namespace {

StatusOr<std::string> UserFolder(const char* variable, const char* usual) {
  if (const auto folder = GetVariable(variable); folder && folder->starts_with('/')) return *folder;
  if (const auto home = GetVariable("HOME")) return JoinPath(*home, usual);
  return BadInput("HOME is not set, so the app has no folder", "set it");
}

// systemd would expand % in any value, and $ in a command.
std::string UnitWord(const std::string& word) {
  return StrCat(
      "\"", absl::StrReplaceAll(word, {{"\\", "\\\\"}, {"\"", "\\\""}, {"\n", "\\n"}, {"%", "%%"}}),
      "\"");
}

class AppCommand final : public Command {
  const std::string& stack_ = StackOption();
  const std::optional<uint32_t>& port_ = Number("--port", "Listen on this port of 127.0.0.1", "N");
  const bool& unit_ = Flag("--unit", "Only write a systemd user unit that starts it so");
  const Strings& words_ = Positional("APP", "See `mlstack list`", Count::kOneOrMore,
                                     ArgumentKind::kInstalledApp, Passthrough::kAfterDoubleDash);

  StatusOr<int> Run(Daemon& daemon) override {
    ASSIGN_OR_RETURN(const std::string base, unit_ ? UserFolder("XDG_CONFIG_HOME", ".config")
                                                   : UserFolder("XDG_DATA_HOME", ".local/share"));
    const std::string parent = JoinPath(base, unit_ ? "systemd/user" : "mlstack/apps");
    RETURN_IF_ERROR(BecomeOwnerOf({unit_ ? parent : JoinPath(parent, words_[0])}));
    constexpr uint32_t kHighestPort = 65535;
    if (port_ && (*port_ == 0 || *port_ > kHighestPort))
      return BadInput(StrCat("there is no port ", *port_), "give one from 1 to 65535");
    auto request = ForStack<v1::GetComponentRequest>(stack_);
    request.set_id(Printable(words_[0]));
    ASSIGN_OR_RETURN(const v1::Component app, daemon.Ask(request));
    if (app.kind() != "app")
      return BadInput(StrCat(app.id(), " is no app"), "run its programs with `mlstack run`");
    if (!app.installed()) {
      return Failure(Reason::kNotFound,
                     StrCat(app.id(), " is not installed in stack ", app.stack()),
                     StrCat("run `mlstack install ", app.id(), "`"));
    }
    if (unit_) return WriteUnit(parent, app.stack(), app.id());

    ASSIGN_OR_RETURN(const v1::Launch launch, FindLaunch(daemon, app.stack()));
    // What the app's plugins install goes here, where it cannot replace the stack's torch.
    const std::string venv = JoinPath(parent, app.id(), "venv-" + launch.python().abi());
    ASSIGN_OR_RETURN(const std::string folder, VenvFolder(venv));
    ASSIGN_OR_RETURN(const int made, MakeVenv(daemon, launch, folder));
    if (made != 0) return made;
    if (port_) ::setenv("MLSTACK_APP_PORT", StrCat(*port_).c_str(), 1);
    Strings command = words_;
    command[0] = JoinPath(venv, "bin", app.id());
    return Enter(launch, command, venv);
  }

  StatusOr<int> WriteUnit(const std::string& folder, const std::string& stack,
                          const std::string& id) const {
    constexpr char kMark[] = "# Written by `mlstack app --unit`.\n";
    Strings words = {ReadLink("/proc/self/exe").value_or("mlstack"), "app", id, "--stack", stack};
    if (port_) words.insert(words.end(), {"--port", StrCat(*port_)});
    if (words_.size() > 1) words.emplace_back("--");
    words.insert(words.end(), words_.begin() + 1, words_.end());
    for (std::string& word : words) word = absl::StrReplaceAll(UnitWord(word), {{"$", "$$"}});
    std::string unit = StrCat(kMark, "[Unit]\nDescription=", id,
                              ", from mlstack\n\n[Service]\nExecStart=", absl::StrJoin(words, " "),
                              "\nRestart=on-failure\n");
    for (const char* name : {"MLSTACK_SOCKET", "XDG_DATA_HOME"}) {
      if (const auto value = GetVariable(name))
        absl::StrAppend(&unit, "Environment=", UnitWord(StrCat(name, "=", *value)), "\n");
    }
    const std::string path = JoinPath(folder, StrCat("mlstack-", id, ".service"));
    if (Exists(path) && !ReadFile(path).value_or("").starts_with(kMark))
      return Failure(StrCat(path, " is your own"), "move it away first");
    RETURN_IF_ERROR(MakeDirs(folder));
    RETURN_IF_ERROR(ReplaceFile(path, unit + "\n[Install]\nWantedBy=default.target\n", 0644));
    Print(path);
    Say(
        StrCat("Start it with:\n  systemctl --user daemon-reload && systemctl --user enable --now "
               "mlstack-",
               id));
    return 0;
  }
};

}  // namespace

extern const CommandSpec kApp = {
    .name = "app",
    .summary = "Start an app, such as ComfyUI, on loopback",
    .details =
        R"(Its models, outputs and plugins are in ~/.local/share/mlstack/apps/APP, which no
update, rollback or removal touches. Arguments after -- go to the app.

Examples:
  mlstack app comfyui
  mlstack app comfyui --unit --port 8200 -- --lowvram)",
    .create = Create<AppCommand>};

}  // namespace mlstack::cli
