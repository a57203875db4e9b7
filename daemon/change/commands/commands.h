#pragma once

#include "daemon/change/commands/uploads.h"
#include "daemon/service/wiring.h"
#include "mlstack/v1/probe.pb.h"
#include "mlstack/v1/stack.pb.h"
#include "mlstack/v1/upkeep.pb.h"

namespace mlstack {

// The work of each kind of job. The job's summary names the stack.

Status Install(Context& context, const v1::InstallRequest& request, Job& job);
// It needs no network: what remains is resolved among the installed packages.
Status Remove(Context& context, const v1::RemoveRequest& request, Job& job);
// It only moves a link, and needs neither the catalog nor a network.
Status Rollback(Context& context, const v1::RollbackRequest& request, Job& job);
Status Verify(Context& context, const v1::VerifyRequest& request, Job& job);
Status Update(Context& context, const v1::UpdateRequest& request, Job& job);
Status Repair(Context& context, const v1::RepairRequest& request, Job& job);
Status Collect(Context& context, const v1::CollectRequest& request, Job& job);
Status Import(Context& context, const v1::ImportRequest& request, const Uploads& uploads, Job& job);
Status ExportForWindows(Context& context, const v1::ExportForWindowsRequest& request, Job& job);
Status RefreshCatalog(Context& context, const v1::RefreshCatalogRequest& request, Job& job);
Status InstallSystem(Context& context, const v1::InstallSystemRequest& request, Job& job);
Status Diagnose(Context& context, const v1::DiagnoseRequest& request, Job& job);
Status Bench(Context& context, const v1::BenchRequest& request, Job& job);

class SpeedGate;
// Keeps a new generation from taking over files that were changed in another, through their hard
// links.
Status RefuseDamagedPackages(Context& context, const v1::Generation& linked, Job& job);

// What an install has to get past besides its checks.
struct Hurdles {
  // Null unless a slower generation is to be refused.
  SpeedGate* gate = nullptr;
  // The plan is applied only with its digest.
  bool needs_consent = false;
};
Status InstallThrough(const Hurdles& hurdles, Context& context, const v1::InstallRequest& request,
                      Job& job);

// A catalog that cannot be had is only a notice.
Status RefreshCatalogIfDue(Context& context, Job& job, bool always);
// Hashes the generation's files in a worker, and puts what it finds into the job's result.
StatusOr<worker::AuditResult> AuditFiles(Context& context, const v1::Generation& generation,
                                         bool find_strays, Job& job);

}  // namespace mlstack
