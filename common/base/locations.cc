#include "common/base/locations.h"

#include <pwd.h>
#include <sys/stat.h>

#include "common/base/files.h"
#include "common/base/process.h"

namespace mlstack {
namespace {

std::optional<std::string> AbsoluteVariable(const char* name) {
  auto value = GetVariable(name);
  return value && value->front() == '/' ? value : std::nullopt;
}

std::string Home() {
  if (auto home = AbsoluteVariable("HOME")) return *home;
  const passwd* user = ::getpwuid(::geteuid());
  return user != nullptr ? user->pw_dir : "/";
}

// su and sudo leave XDG_RUNTIME_DIR pointing at another user's folder.
std::optional<std::string> OwnRuntimeDir() {
  auto folder = AbsoluteVariable("XDG_RUNTIME_DIR");
  struct stat info{};
  if (folder && ::stat(folder->c_str(), &info) == 0 && info.st_uid == ::geteuid()) return folder;
  return std::nullopt;
}

}  // namespace

Locations SystemLocations() {
  return {.config = "/etc/mlstack/mlstackd.toml",
          .catalog_dir = "/etc/mlstack/catalog.d",
          .socket = "/run/mlstack/mlstackd.sock",
          .state_dir = "/var/lib/mlstack"};
}

bool RunsUnderSystemd() { return Exists("/run/systemd/system"); }

Locations UserLocations() {
  const std::string home = Home();
  const std::string config =
      JoinPath(AbsoluteVariable("XDG_CONFIG_HOME").value_or(JoinPath(home, ".config")), "mlstack");
  const std::string state = JoinPath(
      AbsoluteVariable("XDG_DATA_HOME").value_or(JoinPath(home, ".local/share")), "mlstack");
  const auto runtime = OwnRuntimeDir();
  return {.config = JoinPath(config, "mlstackd.toml"),
          .catalog_dir = JoinPath(config, "catalog.d"),
          .socket = JoinPath(runtime ? JoinPath(*runtime, "mlstack") : state, "mlstackd.sock"),
          .state_dir = state};
}

Locations DefaultLocations() { return ::geteuid() == 0 ? SystemLocations() : UserLocations(); }

}  // namespace mlstack
