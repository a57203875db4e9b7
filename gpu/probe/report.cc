#include "gpu/probe/report.h"

#include <nlohmann/json.hpp>
#include <unistd.h>

#include <atomic>
#include <chrono>

#include "gpu/probe/outcome.h"

namespace mlstack::probe {
namespace {

using nlohmann::json;

// Starts with a line feed, since the runtime may have printed an unfinished line.
std::string Line(const json& event) {
  return Text("\nmlstack-report: ", event.dump(-1, ' ', false, json::error_handler_t::replace),
              "\n");
}

// Uses a single write, so that the pipe does not mix these lines with other threads' or processes'.
void Write(const std::string& lines) {
  if (::write(STDOUT_FILENO, lines.data(), lines.size()) < 0) ::_exit(1);
}

void Emit(const json& event) { Write(Line(event)); }

json Heading(const Trial& trial) {
  const Device& device = trial.device;
  json described = {{"name", device.name}};
  if (!device.pci.empty()) described["pci"] = device.pci;
  if (device.partition != 0) described["partition"] = device.partition;
  if (!device.gfx.empty()) described["gfx"] = device.gfx;
  if (device.memory_bytes != 0) described["memory_bytes"] = device.memory_bytes;
  return {{"name", trial.name}, {"device", described}};
}

}  // namespace

void ReportRuntime(const Hip& hip) {
  json runtime = {{"path", hip.path}};
  if (hip.version != 0) runtime["version"] = hip.VersionText();
  Emit({{"runtime", runtime}});
}

void ReportBegin(const Trial& trial) { Emit({{"begin", Heading(trial)}}); }

void ReportEnd(const Trial& trial) {
  // The daemon cuts lines at 2,000 bytes.
  constexpr size_t kLongestDetail = 600;
  json ended = Heading(trial);
  ended["outcome"] = Text("PROBE_OUTCOME_", trial.outcome);
  ended["detail"] = trial.detail.substr(0, kLongestDetail);
  if (!trial.kernels.empty()) ended["kernels"] = trial.kernels;
  // The daemon gives measurements to the trial that ends next.
  std::string lines;
  for (const Measurement& each : trial.measurements) {
    json measurement = {{"name", each.name}, {"unit", each.unit}, {"samples", each.samples}};
    if (each.work > 0) measurement["work"] = each.work;
    lines += Line({{"measurement", measurement}});
  }
  Write(lines + Line({{"trial", ended}}));
}

void CountInKernelCache(const char* counter) { Emit({{"kernel_cache", {{counter, 1}}}}); }

void ReportAlive() {
  static std::atomic<std::chrono::steady_clock::time_point> last;
  const auto now = std::chrono::steady_clock::now();
  if (now - last.load() < std::chrono::milliseconds(250)) return;
  last = now;
  Emit(json::object());
}

}  // namespace mlstack::probe
