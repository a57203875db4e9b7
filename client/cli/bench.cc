#include "client/cli/job_view.h"
#include "client/render/run_text.h"

namespace mlstack::cli {
namespace {

void ShowBenchmarks(const v1::BenchmarkList& list) {
  Table rows = {{"NAME", "KIND", "RUNS", "MEASURES"}};
  for (const v1::Benchmark& each : list.benchmarks()) {
    const std::string runs = each.quick() ? "by default" : "with --all";
    rows.push_back({each.name(), each.kind(), each.available() ? runs : "no: " + each.obstacle(),
                    each.summary()});
  }
  Print(FormatTable(rows));
}

StatusOr<int> RunBench(Daemon& daemon, const Invocation& invocation) {
  const Strings& names = invocation.arguments;
  const bool compare = invocation.compare || invocation.before || invocation.after;
  const bool chooses = invocation.all || invocation.probes || invocation.force ||
                       invocation.system || !invocation.gpus.empty();
  if (invocation.list && (compare || chooses || !names.empty()))
    return BadInput("--list takes only --stack and --json", "see `mlstack bench --help`");
  if (invocation.list)
    return Report(daemon, invocation, v1::ListBenchmarksRequest(), ShowBenchmarks);
  if (compare && chooses) {
    return BadInput("--compare runs nothing: it shows stored results",
                    "run `mlstack bench` with those options, and then `mlstack bench --compare`");
  }
  if (compare) {
    v1::CompareRequest request;
    request.mutable_names()->Assign(names.begin(), names.end());
    if (invocation.before) request.set_before(*invocation.before);
    if (invocation.after) request.set_after(*invocation.after);
    return Report(daemon, invocation, request,
                  [](const v1::Comparison& comparison) { Print(ComparisonText(comparison)); });
  }
  v1::BenchRequest request;
  request.set_stack(invocation.stack);
  request.mutable_names()->Assign(names.begin(), names.end());
  request.set_all(invocation.all);
  request.set_probes(invocation.probes);
  request.mutable_gpus()->Assign(invocation.gpus.begin(), invocation.gpus.end());
  request.set_force(invocation.force);
  request.set_system(invocation.system);
  return RunJob(daemon, invocation, request);
}

constexpr std::array kBenchFlags = {
    Flag{"--list", &Invocation::list, "List the benchmarks, and what each needs"},
    Flag{"--all", &Invocation::all, "Run all that can be run here"},
    Flag{"--rocm", &Invocation::probes, "Run the probes, which need only a HIP runtime"},
    Flag{"--compare", &Invocation::compare, "Show each latest result beside the one before it"},
    Flag{"--before", &Invocation::before, "The same, beside this generation's", "N"},
    Flag{"--after", &Invocation::after, "The same, for this generation's results", "N"},
    kGpuFlag,
    kForceFlag,
    kSystemFlag};

}  // namespace

const Command kBench = {
    .name = "bench",
    .summary = "Measure the GPUs, and the packages of the stack",
    .details =
        R"(Each figure is the median of several runs after a warm-up, with their spread. It
is stored with the generation and the device. The probes run on every GPU, and
the packages' workloads on the first, or on those of --gpu.

Examples:
  mlstack bench
  mlstack bench gemm pytorch
  mlstack bench --compare)",
    .options = kStack | kJson | kVerbose,
    .flags = kBenchFlags,
    .arguments = {.name = "NAME", .help = "Default: the quick ones", .most = kMany},
    .run = RunBench};

}  // namespace mlstack::cli
