#include "daemon/probes/benchmarks.h"

#include "common/base/files.h"
#include "common/python/requirement.h"

namespace mlstack::probes {
namespace {

std::string ObstacleTo(const catalog::Benchmark& benchmark, const Subject& subject) {
  if (benchmark.probe()) {
    if (subject.gpus.empty() && !subject.wsl) return "it needs an AMD GPU";
    return subject.runtime.empty() ? "it needs a HIP runtime" : "";
  }
  const v1::Generation generation = subject.generation.value_or(v1::Generation());
  Strings missing;
  for (const std::string& pattern : benchmark.needs()) {
    if (std::ranges::none_of(generation.packages(), [&](const v1::Package& package) {
          return NameMatches(package.name(), pattern);
        })) {
      missing.push_back(pattern.substr(0, pattern.find('*', 1)));
    }
  }
  const std::string& program = benchmark.needs_program();
  if (!program.empty() &&
      (!subject.generation || !Exists(JoinPath(generation.path(), "bin", program))))
    missing.push_back(program);
  if (!missing.empty()) return StrCat("it needs ", absl::StrJoin(missing, " and "));
  return subject.generation ? "" : "it needs a stack";
}

}  // namespace

v1::BenchmarkList DescribeBenchmarks(const Catalog& catalog, const Subject& subject) {
  v1::BenchmarkList list;
  for (const bool probes : {true, false}) {
    for (const std::string& name : SortedKeys(catalog.benchmark())) {
      const catalog::Benchmark& source = catalog.benchmark().at(name);
      if (source.probe() != probes) continue;
      v1::Benchmark& benchmark = *list.add_benchmarks();
      benchmark.set_name(name);
      benchmark.set_summary(OneLine(source.summary(), 200));
      benchmark.set_kind(probes ? "probe" : "workload");
      benchmark.set_quick(source.quick());
      const std::string obstacle = ObstacleTo(source, subject);
      benchmark.set_available(obstacle.empty());
      if (!obstacle.empty()) benchmark.set_obstacle(OneLine(obstacle, 200));
    }
  }
  return list;
}

StatusOr<Strings> FindBenchmarks(const Catalog& catalog, const Strings& words) {
  const Strings known = SortedKeys(catalog.benchmark());
  Strings names;
  for (const std::string& word : words) {
    const std::string wanted = Folded(word);
    auto found = std::ranges::find(known, wanted);
    if (found == known.end()) {
      found = std::ranges::find_if(known, [&](const std::string& name) {
        return Contains(catalog.benchmark().at(name).aliases(), wanted);
      });
    }
    if (found == known.end()) {
      return Failure(Reason::kNotFound,
                     StrCat("there is no benchmark named `", OneLine(word, 80), "`"),
                     SuggestOr(wanted, known, "see `mlstack bench --list`"));
    }
    if (!Contains(names, *found)) names.push_back(*found);
  }
  return names;
}

Status RunBenchmarks(const Catalog& catalog, const Strings& names, bool every_gpu, jobs::Job& job,
                     Runner& runner) {
  ProbeOrder order{.samples = 11};
  for (const std::string& name : names) {
    if (catalog.benchmark().at(name).probe()) order.tests.push_back(name);
  }
  if (!order.tests.empty()) {
    job.Step("Running the probes");
    RETURN_IF_ERROR(runner.Probe(order));
  }

  const Subject& subject = runner.subject();
  std::vector<const Subject::Gpu*> places;
  for (const Subject::Gpu& gpu : subject.gpus) {
    const bool fits = every_gpu || (gpu.intended && places.empty());
    if (fits && subject.generation && subject.generation->recipe().has_rocm())
      places.push_back(&gpu);
  }
  if (places.empty()) places.push_back(nullptr);
  for (const std::string& name : names) {
    if (Contains(order.tests, name)) continue;
    job.Step(StrCat("Running ", name));
    for (const Subject::Gpu* gpu : places)
      RETURN_IF_ERROR(runner.Workload(name, catalog.benchmark().at(name), gpu));
  }
  return absl::OkStatus();
}

void KeepRun(RunStore& runs, v1::Run& run, jobs::Job& job) {
  if (const Status kept = runs.Add(job.Summary().stack(), run); !kept.ok())
    job.Notice(
        StrCat("the results are not stored: ", kept.message(), "; ", HintOf(kept).value_or("")));
  *job.result().mutable_run() = run;
}

}  // namespace mlstack::probes
