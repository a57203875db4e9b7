#include "daemon/change/pipeline/checks.h"

#include <absl/strings/str_replace.h>

#include <set>

#include "common/base/files.h"
#include "common/base/time.h"
#include "common/python/requirement.h"
#include "common/rocm/launch.h"
#include "daemon/base/log.h"
#include "daemon/base/resources.h"
#include "daemon/base/sha256.h"
#include "daemon/change/pipeline/runtime_check.h"
#include "daemon/health/sysfs/inventory.h"
#include "daemon/health/sysfs/surroundings.h"
#include "daemon/plan/builds.h"
#include "daemon/plan/drift.h"
#include "daemon/store/generations/sdk.h"
#include "daemon/store/generations/venv.h"

namespace mlstack {
namespace {

// Which of the generation's GPUs a check can be run on, here and now.
struct Testbed {
  Variables environment;
  Strings gpus;
  // What mlstack_check.passed prints for each of their partitions.
  std::set<std::string> proofs;
  // The targets that no GPU of this machine has.
  Strings absent;
  // GPUs that are here and that the runtime cannot reach.
  Strings broken;
};

Testbed SetUpTestbed(const v1::Generation& generation, const v1::Machine& machine,
                     const std::vector<KfdNode>& nodes) {
  const v1::Recipe& recipe = generation.recipe();
  Testbed testbed;
  testbed.environment =
      Applied({}, LaunchEnvironment(generation.path(), recipe.gpus(), nodes, Variables()));
  Strings devices;
  Strings reached;
  size_t index = 0;
  for (const KfdNode& node : nodes) {
    const v1::GpuIntent* intent = IntentFor(recipe.gpus(), node);
    if (!node.hip_index || (intent != nullptr && !intent->used())) continue;
    if (intent != nullptr) {
      devices.push_back(StrCat(index, ",", node.pci, ",",
                               intent->has_runs_as() ? intent->runs_as() : intent->gfx()));
      testbed.proofs.insert(StrCat("mlstack-check-passed: ", index));
      reached.push_back(intent->gfx());
      if (!Contains(testbed.gpus, node.pci)) testbed.gpus.push_back(node.pci);
    }
    ++index;
  }
  testbed.environment["MLSTACK_CHECK_GPUS"] = absl::StrJoin(devices, " ");
  testbed.environment["MLSTACK_CHECK_TARGETS"] = absl::StrJoin(recipe.targets(), " ");

  for (const v1::GpuIntent& intent : recipe.gpus()) {
    if (!intent.used()) continue;
    const auto gpu = std::ranges::find(machine.gpus(), intent.pci(), &v1::Gpu::pci);
    if (gpu != machine.gpus().end() && gpu->has_problem()) {
      testbed.broken.push_back(StrCat(Describe(*gpu), " cannot be used: ", gpu->problem()));
    } else if (!Contains(reached, intent.gfx()) && !Contains(testbed.absent, intent.gfx())) {
      testbed.absent.push_back(intent.gfx());
    }
  }
  return testbed;
}

Strings CoreKeys(const Catalog& catalog, const v1::Generation& generation) {
  Strings keys;
  for (const v1::Package& package : generation.packages()) {
    if (MatchesAny(package.name(), catalog.packages().core())) keys.push_back(package.store_key());
  }
  return keys;
}

struct Execution {
  WorkerExit exit;
  // It vouched for every GPU of the testbed.
  bool proven = false;
  // The end of what it printed.
  std::string output;
};

// For a check that ended well.
void JudgeSuccess(const catalog::Component& component, const v1::Recipe& recipe,
                  const Testbed& testbed, const Execution& run, v1::CheckResult& result) {
  const std::string said = run.exit.tail.empty() ? "" : run.exit.tail.back();
  result.set_outcome(v1::OUTCOME_PASS);
  result.set_detail(said);
  if (!component.check_uses_gpu()) return;
  if (run.proven) result.mutable_gpus()->Assign(testbed.gpus.begin(), testbed.gpus.end());
  if (!result.gpus().empty() && testbed.absent.empty()) return;
  std::string why = StrCat("this machine has no usable ", Commas(testbed.absent));
  if (testbed.absent.empty()) why = "the stack was built for none";
  if (!run.proven) why = "the check did not call mlstack_check.passed for each";
  if (!recipe.has_rocm()) why = StrCat("channel ", recipe.channel(), " has no ROCm");
  result.set_outcome(v1::OUTCOME_UNVERIFIED);
  result.set_detail(StrCat(said, said.empty() ? "" : "; ", "not verified on a GPU: ", why));
}

StatusOr<Execution> Execute(Context& context, const Catalog& catalog,
                            const v1::Generation& generation, const std::string& id,
                            const catalog::Component& component, const Testbed& testbed, Job& job) {
  // A real file, because Triton reads the source of its kernels.
  ASSIGN_OR_RETURN(const Scratch code, context.NewTemporary());
  const std::string script =
      JoinPath(code.path(), StrCat("check_", absl::StrReplaceAll(id, {{".", "_"}}), ".py"));
  RETURN_IF_ERROR(CreateFile(script, component.check(), 0444));
  RETURN_IF_ERROR(CreateFile(JoinPath(code.path(), "mlstack_check.py"),
                             Resource("catalog/builtin/checks/mlstack_check.py"), 0444));
  RETURN_IF_ERROR(CreateFile(JoinPath(code.path(), "mlstack_bench.py"),
                             Resource("catalog/builtin/benchmarks/mlstack_bench.py"), 0444));
  ASSIGN_OR_RETURN(const Scratch scratch, context.workers->NewScratch());
  Strings readable = FoldersToRun(catalog, generation);
  readable.push_back(code.path());
  std::set<std::string> owed = testbed.proofs;
  std::string output;
  Observer observer = job.Watch();
  observer.log = [&](const std::string& line) {
    constexpr size_t kMostKept = size_t{1} << 20U;
    if (owed.erase(line) == 0) job.Log(line);
    if (output.size() > kMostKept) output.erase(0, kMostKept / 2);
    absl::StrAppend(&output, line, "\n");
  };
  ASSIGN_OR_RETURN(WorkerExit exit,
                   context.workers->RunCommand(
                       {.what = "it",
                        .scratch = scratch.path(),
                        .readable = readable,
                        .gpus = true,
                        .environment = testbed.environment,
                        .deadline = std::chrono::seconds(component.check_timeout_s())},
                       {JoinPath(generation.path(), "bin/python"), "-B", "-u", script}, observer));
  std::erase_if(exit.tail, [&](const std::string& line) { return testbed.proofs.contains(line); });
  return Execution{.exit = std::move(exit), .proven = owed.empty(), .output = std::move(output)};
}

StatusOr<v1::CheckResult> RunCheck(Context& context, const Catalog& catalog,
                                   const v1::Generation& generation, const std::string& id,
                                   const Testbed& testbed, Job& job) {
  job.Step(StrCat("Checking ", id));
  const catalog::Component* component = Find(catalog.component(), id);
  v1::CheckResult result;
  result.set_component(id);
  result.set_checked(Timestamp());
  if (component == nullptr || component->check().empty()) {
    result.set_outcome(v1::OUTCOME_UNVERIFIED);
    result.set_detail("the catalog has no check for it");
    return result;
  }
  result.set_outcome(v1::OUTCOME_FAIL);
  if (component->check_uses_gpu() && !testbed.broken.empty()) {
    result.set_detail(absl::StrJoin(testbed.broken, "\n"));
    return result;
  }

  const auto start = std::chrono::steady_clock::now();
  const auto run = Execute(context, catalog, generation, id, *component, testbed, job);
  result.set_seconds(
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  const Status failure = run.ok() && run->exit.status != 0
                             ? WorkerFailure("it", run->exit, "", Reason::kCheckFailed)
                             : run.status();
  if (failure.ok()) {
    JudgeSuccess(*component, generation.recipe(), testbed, *run, result);
  } else if (Is(Reason::kTimedOut, failure) || Is(Reason::kCheckFailed, failure)) {
    result.set_detail(std::string(failure.message()));
    const RepairChoice repair =
        ChooseRepair(catalog, generation.recipe(), id, run.ok() ? run->output : "");
    if (!repair.notice.empty()) job.Notice(Printable(repair.notice));
    if (!repair.component.empty()) result.set_repair(repair.component);
  } else {
    return Status(failure);
  }
  return result;
}

}  // namespace

StatusOr<std::vector<v1::CheckResult>> RunChecks(Context& context, const Catalog& catalog,
                                                 const v1::Generation& generation,
                                                 const Strings& ids, Job& job,
                                                 const std::vector<v1::CheckResult>& known) {
  job.Phase("check");
  const auto inventory = context.scanner->Scan();
  const v1::Machine& machine = inventory->machine;
  const Testbed testbed = SetUpTestbed(generation, machine, inventory->nodes);
  for (const std::string& notice : GpuDrift(catalog, generation, machine)) job.Notice(notice);
  std::vector<v1::CheckResult> results;
  // A check may read any package: many are imported only if they are installed.
  Strings everything;
  for (const v1::Package& package : generation.packages())
    everything.push_back(package.store_key());
  for (const v1::InstalledComponent& installed : generation.recipe().components()) {
    const catalog::Component* each = Find(catalog.component(), installed.id());
    if (each != nullptr)
      everything.push_back(StrCat(Commas(each->variables()), each->loader().SerializeAsString()));
  }
  const auto surroundings = Surroundings(*inventory, generation.recipe().python().path());
  std::string on;
  for (const v1::NamedVersion& each : surroundings)
    absl::StrAppend(&on, each.name(), each.version(), "\n");
  job.result().clear_checks();
  Strings order = ids;
  const std::optional<Subject> runtime = RuntimeToCheck(catalog, generation, *inventory);
  if (runtime) order.insert(order.begin(), kRuntimeCheck);
  for (const std::string& id : order) {
    const bool is_runtime = runtime && &id == order.data();
    const catalog::Component* component = Find(catalog.component(), id);
    const std::string inputs = Sha256Of(StrCat(
        component != nullptr ? component->check() : "", "\n", on,
        generation.recipe().python().path(), generation.recipe().python().version(), "\n",
        Commas(testbed.gpus), Commas(testbed.broken), testbed.environment.at("MLSTACK_CHECK_GPUS"),
        "\n", Commas(is_runtime ? CoreKeys(catalog, generation) : everything)));
    const auto same = std::ranges::find_if(known, [&](const v1::CheckResult& earlier) {
      return earlier.component() == id && earlier.inputs() == inputs &&
             (is_runtime ? earlier.outcome() == v1::OUTCOME_PASS
                         : earlier.outcome() != v1::OUTCOME_FAIL);
    });
    if (same != known.end()) {
      results.push_back(*same);
      continue;
    }
    v1::JobEvent event;
    ASSIGN_OR_RETURN(*event.mutable_check(),
                     is_runtime ? CheckRuntime(context, *runtime, job)
                                : RunCheck(context, catalog, generation, id, testbed, job));
    event.mutable_check()->set_inputs(inputs);
    const auto earlier = std::ranges::find(generation.checks(), id, &v1::CheckResult::component);
    if (event.check().outcome() != v1::OUTCOME_FAIL) {
      *event.mutable_check()->mutable_passed_on() = surroundings;
    } else if (earlier != generation.checks().end()) {
      *event.mutable_check()->mutable_passed_on() = earlier->passed_on();
    }
    const v1::CheckResult& result = results.emplace_back(event.check());
    job.Publish(event);
    *job.result().add_checks() = result;
    // A failure in a generation that never becomes active says nothing against the installed one.
    const bool passed = !result.gpus().empty() || result.outcome() == v1::OUTCOME_PASS;
    if (passed || (generation.active() && result.outcome() == v1::OUTCOME_FAIL)) {
      LogIfFailed(context.database->SetPassed(id, passed));
    }
    if (!generation.active() && result.outcome() == v1::OUTCOME_FAIL) break;
  }
  return results;
}

Status FirstFailure(const std::vector<v1::CheckResult>& results, string_view hint) {
  const auto failed = std::ranges::find(results, v1::OUTCOME_FAIL, &v1::CheckResult::outcome);
  if (failed == results.end()) return absl::OkStatus();
  return Failure(Reason::kCheckFailed,
                 StrCat("the check of ", failed->component(), " did not pass: ", failed->detail()),
                 failed->has_repair()
                     ? StrCat("`mlstack install ", failed->component(), "` repairs this")
                     : std::string(hint));
}

}  // namespace mlstack
