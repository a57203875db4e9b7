#include <absl/strings/str_format.h>

#include "common/rocm/verdict.h"
#include "daemon/base/config/check_ids.h"
#include "daemon/health/judges/judges.h"

namespace mlstack::health {
namespace {

constexpr char kCoolIt[] = "check its fans and the airflow, or lower its power cap";

std::string Degrees(double celsius) { return absl::StrFormat("%.0f C", celsius); }

v1::HealthCheck JudgeSensor(const Temperature& sensor, const HealthConfig& config) {
  // The usual gap between the critical and the emergency limit, on cards that state both.
  constexpr double kUsualHeadroom = 5;
  const double critical = sensor.critical.value_or(config.assumed_critical_c());
  const double emergency = std::max(sensor.emergency.value_or(critical + kUsualHeadroom), critical);
  const std::string reading = StrCat(sensor.sensor == "unlabelled" ? "GPU" : sensor.sensor, " at ",
                                     Degrees(*sensor.celsius));
  const std::string limit =
      StrCat(sensor.critical ? "its limit" : "the assumed limit", " of ", Degrees(critical));
  if (*sensor.celsius >= emergency) {
    return MakeCheck(base::check::kTemperature, v1::VERDICT_FAIL, StrCat(reading, ", past ", limit),
                     StrCat("stop its work before it shuts down; ", kCoolIt));
  }
  if (*sensor.celsius >= critical - config.heat_margin_c()) {
    return MakeCheck(base::check::kTemperature, v1::VERDICT_WARN,
                     StrCat(reading, *sensor.celsius > critical ? ", past " : ", near ", limit),
                     kCoolIt);
  }
  return MakeCheck(
      base::check::kTemperature, v1::VERDICT_PASS,
      StrCat(reading, sensor.critical ? " (limit " : " (assumed limit ", Degrees(critical), ")"));
}

// The hotspot bit means nothing by itself, since many cards set it at any temperature. Firmware
// that does throttle for the hotspot holds the junction at its limit.
bool IsJunctionAtLimit(const JudgeInputs& inputs) {
  constexpr double kNear = 2;
  const Temperature* junction = inputs.sensors.Sensor("junction");
  return junction != nullptr && junction->celsius &&
         *junction->celsius + kNear >=
             junction->critical.value_or(inputs.fault_log.config().assumed_critical_c());
}

}  // namespace

v1::HealthCheck JudgeTemperature(const JudgeInputs& inputs) {
  v1::HealthCheck worst = MakeCheck(base::check::kTemperature, v1::VERDICT_UNSUPPORTED,
                                    "this card has no temperature sensor");
  Strings fine;
  for (const Temperature& sensor : inputs.sensors.temperatures) {
    // Some cards list a sensor that they lack, and it reads 0 for good.
    if (!inputs.fault_log.WasOffered("sensor " + sensor.sensor, !sensor.reads_zero)) continue;
    v1::HealthCheck own = sensor.celsius ? JudgeSensor(sensor, inputs.fault_log.config())
                                         : Unreadable(base::check::kTemperature,
                                                      StrCat("the ", sensor.sensor, " sensor"));
    if (sensor.limit_unreadable && own.verdict() != v1::VERDICT_FAIL)
      own = Unreadable(base::check::kTemperature,
                       StrCat("the limit of the ", sensor.sensor, " sensor"));
    if (own.verdict() == v1::VERDICT_PASS) fine.push_back(own.evidence());
    if (Severity(own.verdict()) > Severity(worst.verdict())) worst = std::move(own);
  }
  if (worst.verdict() == v1::VERDICT_PASS) worst.set_evidence(Commas(fine));
  return worst;
}

v1::HealthCheck JudgeThrottling(const JudgeInputs& inputs) {
  const base::Reading<GpuMetrics>& table = inputs.sensors.metrics;
  const auto unsupported = [](string_view why) {
    return MakeCheck(base::check::kThrottling, v1::VERDICT_UNSUPPORTED, why);
  };
  if (table.unreadable()) return Unreadable(base::check::kThrottling, "gpu_metrics");
  if (!table.value) return unsupported("this card has no gpu_metrics table");
  const GpuMetrics& metrics = *table.value;
  if (!metrics.known_version) {
    return unsupported(StrCat("mlstack cannot read version ", metrics.version, " of gpu_metrics"));
  }
  if (!metrics.tells_limits && metrics.heat_residency.empty()) {
    return unsupported("this card does not tell what limits its clocks");
  }

  Strings limits = metrics.heat_limits;
  if (!IsJunctionAtLimit(inputs)) std::erase(limits, kHotspotLimit);
  for (const auto& [name, count] : metrics.heat_residency) {
    const auto rate = inputs.fault_log.RateOf("heat/" + name, count, inputs.sensors.time, kMinute);
    // A growth below 1 is only the prorated share of a long gap between readings.
    if (rate.in_window >= 1) limits.push_back(name);
  }
  if (!limits.empty()) {
    return MakeCheck(base::check::kThrottling, v1::VERDICT_WARN,
                     StrCat("slowed down by heat (", Commas(limits), ")"), kCoolIt);
  }
  return MakeCheck(base::check::kThrottling, v1::VERDICT_PASS,
                   metrics.power_limited ? "not slowed by heat; at a power limit, as is usual"
                                         : "not slowed by heat");
}

}  // namespace mlstack::health
