// How each request for a job appears in `mlstack jobs` and the history, and which other jobs it
// waits for.
#pragma once

#include "daemon/jobs/queue.h"
#include "mlstack/v1/probe.pb.h"
#include "mlstack/v1/stack.pb.h"
#include "mlstack/v1/upkeep.pb.h"

namespace mlstack::service {

struct JobTitle {
  // Reads like the command line, such as "install pytorch --channel stable".
  std::string action;
  jobs::Lane lane = jobs::Lane::kChange;
  // The stack's name as the request spells it. Absent for a job that concerns no stack.
  std::optional<std::string> stack;
};

JobTitle TitleOf(const v1::InstallRequest& request);
JobTitle TitleOf(const v1::InstallSystemRequest& request);
JobTitle TitleOf(const v1::RemoveRequest& request);
JobTitle TitleOf(const v1::FindBuildsRequest& request);
JobTitle TitleOf(const v1::RollbackRequest& request);
JobTitle TitleOf(const v1::UpdateRequest& request);
JobTitle TitleOf(const v1::ImportRequest& request);
JobTitle TitleOf(const v1::VerifyRequest& request);
JobTitle TitleOf(const v1::RepairRequest& request);
JobTitle TitleOf(const v1::CollectRequest& request);
JobTitle TitleOf(const v1::ExportForWindowsRequest& request);
JobTitle TitleOf(const v1::RefreshCatalogRequest& request);
JobTitle TitleOf(const v1::FindUpgradeRequest& request);
JobTitle TitleOf(const v1::StartUpgradeRequest& request);
JobTitle TitleOf(const v1::DiagnoseRequest& request);
JobTitle TitleOf(const v1::BenchRequest& request);

}  // namespace mlstack::service
