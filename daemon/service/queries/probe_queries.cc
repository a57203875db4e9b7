
#include "daemon/probes/benchmarks.h"
#include "daemon/probes/statistics.h"
#include "daemon/service/queries/queries.h"

namespace mlstack::service {

StatusOr<v1::BenchmarkList> AvailableBenchmarks(catalog::CatalogSource& catalogs,
                                                const store::Stacks& stacks,
                                                const probes::Prober& prober,
                                                const v1::ListBenchmarksRequest& request) {
  ASSIGN_OR_RETURN(const std::string stack, store::StackName(request.stack()));
  ASSIGN_OR_RETURN(const auto catalog, catalogs.Get());
  ASSIGN_OR_RETURN(const probes::Subject subject,
                   prober.ActiveSubject(*catalog, stacks, stack, false, {}));
  return probes::DescribeBenchmarks(*catalog, subject);
}

StatusOr<v1::Comparison> CompareResults(catalog::CatalogSource& catalogs,
                                        const store::Stacks& stacks, probes::RunStore& run_store,
                                        const v1::CompareRequest& request) {
  ASSIGN_OR_RETURN(const std::string stack, store::StackName(request.stack()));
  RETURN_IF_ERROR(stacks.CheckKnown(stack));
  ASSIGN_OR_RETURN(const Strings names,
                   probes::FindBenchmarks(*catalogs.GetOrBuiltin(), ToStrings(request.names())));
  const auto runs_of = [&](bool chosen, uint32_t id) -> StatusOr<std::vector<v1::Run>> {
    ASSIGN_OR_RETURN(auto runs,
                     run_store.Recent(stack, false, chosen ? std::optional(id) : std::nullopt));
    if (!runs.empty() || !chosen) return runs;
    return Failure(Reason::kNotFound, StrCat("generation ", id, " was never benchmarked"),
                   "make it active with `mlstack rollback`, and run `mlstack bench`");
  };
  ASSIGN_OR_RETURN(const auto before, runs_of(request.has_before(), request.before()));
  ASSIGN_OR_RETURN(const auto after, runs_of(request.has_after(), request.after()));
  const v1::Comparison all = probes::CompareRuns(before, after, !request.has_before());
  v1::Comparison comparison;
  for (const v1::Contrast& contrast : all.contrasts()) {
    if (names.empty() || Contains(names, contrast.benchmark()))
      *comparison.add_contrasts() = contrast;
  }
  if (!comparison.contrasts().empty()) return comparison;
  return Failure(Reason::kNotFound, "no benchmark has two results to compare",
                 "run `mlstack bench` before and after a change");
}

StatusOr<v1::Results> LatestResults(const store::Stacks& stacks, probes::RunStore& run_store,
                                    health::Monitor& monitor,
                                    const v1::GetResultsRequest& request) {
  ASSIGN_OR_RETURN(const std::string stack, store::StackName(request.stack()));
  RETURN_IF_ERROR(stacks.CheckKnown(stack));
  ASSIGN_OR_RETURN(auto benchmarks, run_store.Recent(stack, false));
  ASSIGN_OR_RETURN(auto diagnostics, run_store.Recent(stack, true));
  v1::Results results;
  *results.mutable_comparison() = probes::CompareRuns(benchmarks, benchmarks, true);
  for (v1::Run& run : probes::LatestTrials(std::move(benchmarks)))
    *results.add_benchmarks() = std::move(run);
  for (v1::Run& run : probes::LatestTrials(std::move(diagnostics)))
    *results.add_diagnostics() = std::move(run);
  const auto snapshot = monitor.Look();
  *results.mutable_machine() = snapshot->inventory.machine;
  *results.mutable_health() = snapshot->health;
  return results;
}

}  // namespace mlstack::service
