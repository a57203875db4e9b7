#include "daemon/service/job_titles.h"

namespace mlstack::service {
namespace {

// The rest of a URL is left out, since it may hold a login.
std::string Names(const google::protobuf::RepeatedPtrField<std::string>& names,
                  string_view before = " ") {
  std::string text;
  for (const std::string& name : names)
    absl::StrAppend(&text, before, Folded(name.substr(0, name.find("://"))));
  return text;
}

template <typename Request>
std::string Source(const Request& request) {
  return StrCat(request.channel().empty() ? "" : " --channel ", Folded(request.channel()),
                Names(request.targets(), " --target "));
}

JobTitle Title(std::string action, bool only_plans,
               std::optional<std::string> stack = std::nullopt) {
  constexpr size_t kLongestAction = 200;
  std::ranges::replace(action, '\n', ' ');
  return {.action = Printable(action.substr(0, kLongestAction)) +
                    (only_plans ? store::kDryRunSuffix : ""),
          .lane = only_plans ? jobs::Lane::kPlan : jobs::Lane::kChange,
          .stack = std::move(stack)};
}

}  // namespace

JobTitle TitleOf(const v1::InstallRequest& request) {
  return Title(
      StrCat("install", Names(request.components()), Names(request.packages(), " --package "),
             request.python().empty() ? "" : " --python ", Folded(request.python()),
             Source(request), request.unseal() ? " --unseal" : ""),
      request.dry_run(), request.stack());
}

JobTitle TitleOf(const v1::InstallSystemRequest& request) {
  return Title(StrCat("install in the system", Names(request.components()), Source(request)),
               request.dry_run());
}

JobTitle TitleOf(const v1::RemoveRequest& request) {
  JobTitle title =
      Title(StrCat("remove", Names(request.components()), Names(request.packages(), " --package "),
                   request.all() ? " --all" : ""),
            request.dry_run(), request.stack());
  if (request.all() && !request.dry_run()) title.lane = jobs::Lane::kAlone;
  return title;
}

JobTitle TitleOf(const v1::FindBuildsRequest& request) {
  JobTitle title = Title("find builds" + Source(request), true);
  title.lane = jobs::Lane::kLookup;
  return title;
}

JobTitle TitleOf(const v1::RollbackRequest& request) {
  return {
      .action = request.has_generation() ? StrCat("rollback ", request.generation()) : "rollback",
      .lane = jobs::Lane::kRollback,
      .stack = request.stack()};
}

JobTitle TitleOf(const v1::UpdateRequest& request) {
  return Title(
      StrCat("update", Names(request.components()), Source(request),
             request.all_safe() ? " --all-safe" : "", request.scan_only() ? " --scan-only" : "",
             request.unseal() ? " --unseal" : ""),
      request.dry_run() || request.scan_only(), request.stack());
}

JobTitle TitleOf(const v1::ImportRequest& request) {
  return Title("import", request.dry_run(), request.stack());
}

JobTitle TitleOf(const v1::VerifyRequest& request) {
  return Title("verify" + Names(request.components()), false, request.stack());
}

JobTitle TitleOf(const v1::RepairRequest& request) {
  return Title("repair", request.dry_run(), request.stack());
}

JobTitle TitleOf(const v1::CollectRequest& request) {
  return request.dry_run()
             ? Title("gc", true, request.stack())
             : JobTitle{.action = "gc", .lane = jobs::Lane::kAlone, .stack = request.stack()};
}

JobTitle TitleOf(const v1::ExportForWindowsRequest& request) {
  return Title(StrCat("export for Windows", Names(request.components()), Source(request)), false,
               request.stack());
}

JobTitle TitleOf(const v1::RefreshCatalogRequest& /*request*/) { return Title("refresh", false); }

JobTitle TitleOf(const v1::FindUpgradeRequest& /*request*/) { return Title("upgrade", true); }

JobTitle TitleOf(const v1::StartUpgradeRequest& /*request*/) { return Title("upgrade", false); }

JobTitle TitleOf(const v1::DiagnoseRequest& request) {
  return Title(request.has_level() ? StrCat("diag --level ", request.level()) : "diag", false,
               request.stack());
}

JobTitle TitleOf(const v1::BenchRequest& request) {
  return Title("bench" + Names(request.names()), false, request.stack());
}

}  // namespace mlstack::service
