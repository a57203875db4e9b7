#include "client/venv/make.h"

#include <absl/strings/match.h>
#include <absl/strings/strip.h>
#include <nlohmann/json.hpp>

#include <filesystem>

#include "client/text/json_string.h"
#include "client/user/scripts.h"
#include "client/venv/leases.h"
#include "common/base/files.h"
#include "common/base/json.h"

namespace mlstack {

StatusOr<std::string> VenvFolder(const std::string& path) {
  std::error_code error;
  const std::string real =
      std::filesystem::weakly_canonical(std::filesystem::absolute(path, error), error);
  if (error)
    return BadInput(StrCat("cannot use ", path, ": ", error.message()), "name another folder");
  std::string folder(real.size() > 1 ? absl::StripSuffix(real, "/") : real);
  if (folder != OneLine(folder, PATH_MAX) || absl::StrContains(folder, "\uFFFD") ||
      absl::StrContains(folder, ':')) {
    return BadInput("a venv's path cannot hold a colon, a control character or invalid UTF-8",
                    "name another folder");
  }
  return folder;
}

std::string StackUnder(const std::string& folder) {
  return JsonStringAt(ReadValue(JoinPath(folder, kVenvMarker)).value_or(""), "/stack");
}

StatusOr<int> MakeVenv(Daemon& daemon, const v1::Launch& launch, const std::string& folder) {
  RETURN_IF_ERROR(SetAsideMovedVenv(daemon, folder));
  // The venv keeps its lease on the earlier generation until it has moved to the new one.
  auto lease = ForStack<v1::LeaseRequest>(launch.stack());
  lease.set_holder(folder);
  lease.set_generation(launch.generation());
  RETURN_IF_ERROR(daemon.Ask(lease).status());
  const nlohmann::ordered_json input = {
      {"folder", folder},
      {"client", Printable(ReadLink("/proc/self/exe").value_or(""))},
      {"hook", std::string(ClientScripts().at("venv/_mlstack_venv.py"))},
      {"guard", std::string(ClientScripts().at("venv/_mlstack_guard.py"))},
      {"launch", JsonValue(launch)}};
  const auto status =
      RunScript(launch.python().path(), "venv/make_venv.py",
                input.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
  lease.set_release(true);
  if (status.value_or(1) != 0) {
    lease.clear_generation();
    lease.clear_stack();
    if (StackUnder(folder).empty()) daemon.Ask(lease).IgnoreError();
    return status.ok() ? StatusOr<int>(*status == 2 ? 2 : 1) : status;
  }
  RETURN_IF_ERROR(daemon.Ask(lease).status());
  RETURN_IF_ERROR(TrackVenv(daemon, folder));
  RETURN_IF_ERROR(ReleaseDeletedVenvs(daemon, {.names_missing = false}));
  return 0;
}

}  // namespace mlstack
