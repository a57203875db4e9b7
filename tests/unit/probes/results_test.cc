#include "common/base/json.h"
#include "common/rocm/trials.h"
#include "daemon/probes/statistics.h"
#include "daemon/probes/subject.h"
#include "daemon/probes/telemetry/payload.h"
#include "daemon/probes/transcript.h"
#include "tests/unit/testing.h"

namespace mlstack {
namespace {

v1::Run RunWith(uint64_t id, const std::vector<double>& samples, bool lower_is_better = false) {
  v1::Run run;
  run.set_id(id);
  v1::Trial& trial = *run.add_trials();
  trial.set_name("gemm");
  trial.set_outcome(v1::PROBE_OUTCOME_PASS);
  v1::Measurement& measurement = *trial.add_measurements();
  measurement.set_lower_is_better(lower_is_better);
  measurement.mutable_samples()->Assign(samples.begin(), samples.end());
  REQUIRE(probes::SummarizeSamples(measurement));
  return run;
}

v1::Contrast Between(const v1::Run& before, const v1::Run& after) {
  const v1::Comparison comparison = probes::CompareReruns(before, after);
  REQUIRE(comparison.contrasts_size() == 1);
  return comparison.contrasts(0);
}

TEST_CASE("one wild sample moves neither the median nor the spread") {
  const v1::Measurement measured = RunWith(1, {99, 100, 101, 100, 3}).trials(0).measurements(0);
  CHECK(measured.median() == 100);
  CHECK(FigureText(measured.spread_percent()) == "1.48");
}

TEST_CASE("twice the latency is half the speed") {
  const v1::Contrast contrast = Between(RunWith(1, {10}, true), RunWith(2, {20}, true));
  CHECK(contrast.trend() == v1::TREND_WORSE);
  CHECK(contrast.change_percent() == -50);
  CHECK(probes::IsSlowerBy(contrast, 49));
  CHECK_FALSE(probes::IsSlowerBy(contrast, 50));
}

TEST_CASE("noise alone is seldom a trend, and never hides a fall to a tenth") {
  testing::Random random;
  int trends = 0;
  for (int round = 0; round < 1000; ++round) {
    const double noise = 0.001 * static_cast<double>(random.Below(500));
    const auto draw = [&](double speed) {
      std::vector<double> samples(11);
      for (double& each : samples)
        each = speed * (1 + noise * (static_cast<double>(random.Below(2001)) / 1000 - 1));
      return RunWith(1, samples);
    };
    trends += Between(draw(100), draw(100)).trend() != v1::TREND_SAME ? 1 : 0;
    CHECK(Between(draw(100), draw(10)).trend() == v1::TREND_WORSE);
  }
  CHECK(trends <= 10);
}

TEST_CASE("a result is held against the last that passed, and a lost device is a failure") {
  v1::Run failed = RunWith(2, {1});
  failed.mutable_trials(0)->clear_measurements();
  const std::vector<v1::Run> runs = {RunWith(3, {30}), failed, RunWith(1, {10})};
  const v1::Comparison comparison = probes::CompareRuns(runs, runs, true);
  REQUIRE(comparison.contrasts_size() == 1);
  CHECK(comparison.contrasts(0).before().run() == 1);

  v1::Run on_cpu = RunWith(2, {10});
  on_cpu.mutable_trials(0)->mutable_device()->set_cpu(true);
  CHECK(Between(runs[2], on_cpu).trend() == v1::TREND_FAILED);
}

TEST_CASE("what earlier runs of a generation differed by is noise too") {
  std::vector<v1::Run> runs = {RunWith(4, {80}), RunWith(3, {100}), RunWith(2, {85}),
                               RunWith(1, {110})};
  CHECK(probes::CompareRuns(runs, runs, true).contrasts(0).trend() == v1::TREND_SAME);
  runs[1].set_generation(2);
  CHECK(probes::CompareRuns(runs, runs, true).contrasts(0).trend() == v1::TREND_WORSE);
}

TEST_CASE("another card in the same slot has no figure before") {
  std::vector<v1::Run> runs = {RunWith(2, {80}), RunWith(1, {100})};
  for (v1::Run& run : runs) run.mutable_trials(0)->mutable_device()->set_gfx("gfx1100");
  CHECK(probes::CompareRuns(runs, runs, true).contrasts_size() == 1);
  runs[1].mutable_trials(0)->mutable_device()->set_memory_bytes(1 << 20);
  CHECK(probes::CompareRuns(runs, runs, true).contrasts().empty());
}

TEST_CASE("whatever a probe prints, its trials are printable and their figures usable") {
  const Strings lines = {
      R"(mlstack-report: {"begin":{"name":"a\u001b[2J","device":{"pci":"0000:03:00.0"}}})",
      R"(mlstack-report: {"measurement":{"name":"\u0007x","unit":"GB/s","samples":[1.5,2e3,10]}})",
      R"(mlstack-report: {"trial":{"name":"a","outcome":1,"detail":"\u009b1m","device":{"name":"\r"}}})"};
  testing::Random random;
  int measured = 0;
  for (int round = 0; round < 3000; ++round) {
    v1::Run run;
    probes::Transcript transcript(run, [&](const v1::Trial& trial) {
      const std::string text = TrialSummary(trial) + trial.device().name();
      CHECK(text == Printable(text));
      CHECK((trial.measurements().empty() || trial.outcome() == v1::PROBE_OUTCOME_PASS));
      for (const v1::Measurement& each : trial.measurements()) {
        ++measured;
        CHECK((each.median() > 0 && std::isfinite(each.spread_percent())));
      }
    });
    for (const std::string& line : lines)
      transcript.Take(Printable(random.Coin() ? line : random.Mangle(line)));
    transcript.Abort(v1::PROBE_OUTCOME_CRASH, "killed");
    CHECK_FALSE(transcript.has_unfinished());
  }
  CHECK(measured > 100);
}

TEST_CASE("a GPU is busy with a ROCm program or a heavy load, and not with a desktop") {
  v1::Gpu gpu;
  gpu.set_pci("0000:03:00.0");
  gpu.set_busy_percent(12);
  health::GpuUse use = {{gpu.pci(), {v1::GpuProcess()}}};
  CHECK(probes::Occupation(gpu, use).empty());
  use[gpu.pci()][0].set_compute(true);
  CHECK(probes::Occupation(gpu, use) == "in use by 1 ROCm program");
}

TEST_CASE("no text of the machine's or the site's reaches the telemetry") {
  v1::Machine machine;
  machine.mutable_distro()->set_family("secret");
  v1::Gpu& gpu = *machine.add_gpus();
  gpu.set_name("secret");
  gpu.set_gfx("secret");
  gpu.set_device_id("secret");
  v1::Run run;
  run.mutable_runtime()->set_version("7.2.1-secret");
  const telemetry::Payload payload =
      probes::PayloadOf(*catalog::BuildCatalog({}), machine, {}, run);
  CHECK(payload.rocm_version() == "7.2");
  CHECK_FALSE(absl::StrContains(ToJson(payload), "secret"));
}

}  // namespace
}  // namespace mlstack
