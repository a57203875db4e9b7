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

std::optional<uint32_t> GenerationUnder(const std::string& folder) {
  const auto marker =
      nlohmann::json::parse(ReadValue(JoinPath(folder, kVenvMarker)).value_or(""), nullptr, false);
  if (!marker.is_object() || !marker.value("generation", nlohmann::json()).is_number_unsigned())
    return std::nullopt;
  return marker["generation"].get<uint32_t>();
}

StatusOr<int> WriteVenv(const v1::Launch& launch, const std::string& folder, const Draft& draft) {
  const nlohmann::ordered_json input = {
      {"folder", folder},
      {"draft", draft.folder},
      {"synced", draft.synced},
      {"client", Printable(ReadLink("/proc/self/exe").value_or(""))},
      {"hook", std::string(ClientScripts().at("venv/_mlstack_venv.py"))},
      {"guard", std::string(ClientScripts().at("venv/_mlstack_guard.py"))},
      {"launch", JsonValue(launch)}};
  return RunScript(launch.python().path(), "venv/make_venv.py",
                   input.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
}

Status UnderLease(Daemon& daemon, const v1::Launch& launch, const std::string& folder,
                  const std::function<Status()>& move) {
  RETURN_IF_ERROR(SetAsideMovedVenv(daemon, folder));
  // The venv keeps its lease on the earlier generation until it has moved to the new one.
  auto lease = ForStack<v1::LeaseRequest>(launch.stack());
  lease.set_holder(folder);
  lease.set_generation(launch.generation());
  RETURN_IF_ERROR(daemon.Ask(lease).status());
  const Status moved = move();
  lease.set_release(true);
  if (!moved.ok()) {
    // A venv that has moved in part may need either generation, so it keeps both leases.
    lease.clear_generation();
    lease.clear_stack();
    if (StackUnder(folder).empty()) daemon.Ask(lease).IgnoreError();
    return Status(moved);
  }
  RETURN_IF_ERROR(daemon.Ask(lease).status());
  RETURN_IF_ERROR(TrackVenv(daemon, folder));
  return ReleaseDeletedVenvs(daemon, {.names_missing = false});
}

StatusOr<int> MakeVenv(Daemon& daemon, const v1::Launch& launch, const std::string& folder) {
  int status = 0;
  const Status made = UnderLease(daemon, launch, folder, [&]() -> Status {
    ASSIGN_OR_RETURN(status, WriteVenv(launch, folder));
    return status == 0 ? absl::OkStatus() : Failure("the script has said why");
  });
  if (status != 0) return status == 2 ? 2 : 1;
  RETURN_IF_ERROR(made);
  return 0;
}

}  // namespace mlstack
