#include "common/rocm/trials.h"
#include "daemon/change/commands/commands.h"
#include "daemon/probes/benchmarks.h"
#include "daemon/probes/judge.h"

namespace mlstack::change {

Status Bench(catalog::CatalogSource& catalogs, const store::Stacks& stacks, probes::Prober& prober,
             probes::RunStore& runs, health::Monitor& monitor, const v1::BenchRequest& request,
             jobs::Job& job) {
  ASSIGN_OR_RETURN(const auto catalog, catalogs.Get());
  ASSIGN_OR_RETURN(const Strings named,
                   probes::FindBenchmarks(*catalog, ToStrings(request.names())));
  ASSIGN_OR_RETURN(probes::Subject subject,
                   prober.ActiveSubject(*catalog, stacks, job.Summary().stack(), request.system(),
                                        ToStrings(request.gpus())));
  const bool usual = named.empty() && !request.all() && !request.probes();
  Strings chosen;
  std::map<std::string, Strings> left_out;
  const v1::BenchmarkList list = probes::DescribeBenchmarks(*catalog, subject);
  for (const v1::Benchmark& benchmark : list.benchmarks()) {
    const std::string& name = benchmark.name();
    if (Contains(named, name) && !benchmark.available()) {
      return Failure(Reason::kNotFound, StrCat("cannot run ", name, ": ", benchmark.obstacle()),
                     "`mlstack bench --list` shows what can be run");
    }
    if (Contains(named, name) || request.all() || (usual && benchmark.quick()) ||
        (request.probes() && catalog->benchmark().at(name).probe())) {
      (benchmark.available() ? chosen : left_out[benchmark.obstacle()]).push_back(name);
    }
  }
  for (const auto& [obstacle, names] : left_out)
    job.Step(StrCat("Leaving out ", Commas(names), ": ", obstacle));
  if (chosen.empty()) {
    return Failure(Reason::kNotFound, "there is nothing to measure",
                   "`mlstack bench --list` shows what each benchmark needs");
  }

  probes::Runner runner(prober, job, std::move(subject), true);
  if (!request.force()) {
    RETURN_IF_ERROR(runner.CheckIdle(
        "its other work would skew the figures; wait, choose another with --gpu, or give --force"));
  }
  job.Phase("bench");
  const Status ran = probes::RunBenchmarks(*catalog, chosen, !request.gpus().empty(), job, runner);
  if (!runner.run().trials().empty()) probes::KeepRun(runs, runner.run(), job);
  // These probes are those of `diag` level 2, so their failures count toward GPU health too.
  v1::Run probes;
  probes.set_level(2);
  for (const v1::Trial& trial : runner.run().trials()) {
    const catalog::Benchmark* known = Find(catalog->benchmark(), trial.name());
    if (!IsSound(trial) && (known == nullptr || known->probe())) *probes.add_trials() = trial;
  }
  if (!probes.trials().empty()) monitor.Record(probes, false);
  return ran.ok() ? probes::StatusOfRun(runner.run()) : ran;
}

}  // namespace mlstack::change
