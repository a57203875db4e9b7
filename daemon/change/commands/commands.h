// The work of each kind of job, each in a source file of its own. A job's summary names its stack.
#pragma once

#include "daemon/change/commands/uploads.h"
#include "daemon/change/pipeline/catalog_refresher.h"
#include "daemon/change/pipeline/pipeline.h"
#include "daemon/probes/telemetry/telemetry.h"
#include "daemon/store/gc/leases.h"
#include "daemon/store/state_folder.h"
#include "mlstack/v1/probe.pb.h"
#include "mlstack/v1/stack.pb.h"
#include "mlstack/v1/upkeep.pb.h"

namespace mlstack::change {

// Extra conditions for an install that `update` starts.
struct InstallConditions {
  // Null unless a slower generation is to be refused.
  SpeedGate* speed_gate = nullptr;
  // The plan is applied only if the request agrees to it.
  bool needs_consent = false;
};

Status Install(CatalogRefresher& catalogs, health::Scanner& scanner, store::Stacks& stacks,
               Pipeline& pipeline, const v1::InstallRequest& request, jobs::Job& job,
               const InstallConditions& conditions = {});
// Needs no network: the remaining components are resolved among the installed packages.
Status Remove(catalog::CatalogSource& catalogs, const store::Stacks& stacks, Pipeline& pipeline,
              const v1::RemoveRequest& request, jobs::Job& job);
// Only moves a link, and so needs neither the catalog nor a network.
Status Rollback(store::Stacks& stacks, const v1::RollbackRequest& request, jobs::Job& job);
Status Update(CatalogRefresher& catalogs, health::Scanner& scanner, store::Stacks& stacks,
              store::Database& database, Pipeline& pipeline, probes::Prober& prober,
              probes::RunStore& runs, const v1::UpdateRequest& request, jobs::Job& job);
Status Import(catalog::CatalogSource& catalogs, health::Scanner& scanner,
              const store::Stacks& stacks, Pipeline& pipeline, const v1::ImportRequest& request,
              const Uploads& uploads, jobs::Job& job);
Status Verify(catalog::CatalogSource& catalogs, store::Stacks& stacks, Auditor& auditor,
              Checker& checker, const v1::VerifyRequest& request, jobs::Job& job);
Status Repair(catalog::CatalogSource& catalogs, health::Scanner& scanner, store::Stacks& stacks,
              store::Leases& leases, Auditor& auditor, Checker& checker, Pipeline& pipeline,
              const v1::RepairRequest& request, jobs::Job& job);
// Removes the generations and stored packages that nothing keeps. This is `mlstack gc`.
Status Collect(const GcConfig& config, const store::StateFolder& state, store::Stacks& stacks,
               const store::Store& store, store::Leases& leases, const v1::CollectRequest& request,
               jobs::Job& job);
// Deletes a stack, with those of its generations and packages that nothing else uses.
Status DeleteStack(const store::StateFolder& state, store::Stacks& stacks,
                   const store::Store& store, store::Leases& leases,
                   const v1::RemoveRequest& request, jobs::Job& job);
// Lists the PyTorch builds that a channel has for the GPUs.
Status FindBuilds(catalog::CatalogSource& catalogs, health::Scanner& scanner,
                  const store::Stacks& stacks, Pipeline& pipeline,
                  const v1::FindBuildsRequest& request, jobs::Job& job);
Status ExportForWindows(CatalogRefresher& catalogs, const store::Stacks& stacks, Pipeline& pipeline,
                        const v1::ExportForWindowsRequest& request, jobs::Job& job);
// Installs the distro's or AMD's own packages, as root. No rollback covers this.
Status InstallSystem(const std::string& sysroot, catalog::CatalogSource& catalogs,
                     health::Scanner& scanner, jobs::Workers& workers,
                     const v1::InstallSystemRequest& request, jobs::Job& job);
// Tests the GPUs. This is `mlstack diag`.
Status Diagnose(catalog::CatalogSource& catalogs, const store::Stacks& stacks,
                probes::Prober& prober, probes::RunStore& runs, health::Monitor& monitor,
                probes::Telemetry& telemetry, const v1::DiagnoseRequest& request, jobs::Job& job);
Status Bench(catalog::CatalogSource& catalogs, const store::Stacks& stacks, probes::Prober& prober,
             probes::RunStore& runs, health::Monitor& monitor, const v1::BenchRequest& request,
             jobs::Job& job);

// Returns the updates that the last scans found and that still apply to the active generations.
std::vector<v1::UpdateItem> PendingUpdates(store::Database& database, const store::Stacks& stacks);

}  // namespace mlstack::change
