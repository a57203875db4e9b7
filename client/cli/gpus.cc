#include <absl/strings/str_format.h>

#include "client/cli/command.h"

namespace mlstack::cli {
namespace {

std::string Remarks(const v1::Gpu& gpu) {
  Strings remarks;
  if (gpu.integrated()) {
    remarks.emplace_back(
        gpu.has_compute_memory_bytes()
            ? StrCat("integrated, can use ", FormatBytes(gpu.compute_memory_bytes()))
            : "integrated");
  }
  if (gpu.kfd_nodes_size() > 1) {
    remarks.push_back(StrCat(gpu.kfd_nodes_size(), " partitions"));
  }
  if (gpu.asleep()) remarks.emplace_back("asleep");
  if (gpu.has_problem()) remarks.push_back(gpu.problem());
  return absl::StrJoin(remarks, "; ");
}

void ShowGpus(const v1::Machine& machine) {
  std::vector<Strings> rows = {{"PCI", "NAME", "TARGET", "VRAM", "TEMP", "POWER", "BUSY", "NOTES"}};
  for (const v1::Gpu& gpu : machine.gpus()) {
    rows.push_back({gpu.pci(), gpu.name(), gpu.has_gfx() ? gpu.gfx() : "-",
                    gpu.has_vram_bytes() ? FormatBytes(gpu.vram_bytes()) : "-",
                    gpu.has_temperature_c() ? absl::StrFormat("%.0f C", gpu.temperature_c()) : "-",
                    gpu.has_power_w() ? absl::StrFormat("%.0f W", gpu.power_w()) : "-",
                    gpu.has_busy_percent() ? StrCat(gpu.busy_percent(), "%") : "-", Remarks(gpu)});
  }
  Print(machine.gpus().empty() ? "This machine has no AMD GPU." : FormatTable(rows));
  for (const v1::OtherGpu& other : machine.other_gpus()) {
    Print(StrCat("Not AMD: ", other.pci(), ", ",
                 other.has_vendor() ? other.vendor() : other.vendor_id(), " device ",
                 other.device_id()));
  }
}

}  // namespace

const Command kGpus = {
    .name = "gpus",
    .summary = "List the AMD GPUs, with their targets and sensors",
    .details =
        R"(It needs no ROCm and never wakes a sleeping card. A value that cannot be read is "-",
and is absent from the JSON. A partitioned GPU is one row.

Example:
  mlstack gpus --json | jq -r '.gpus[].gfx')",
    .options = kJson,
    .run = [](Daemon& daemon, const Invocation& invocation) {
      return Report(daemon, invocation, v1::GetMachineRequest(), ShowGpus);
    }};

}  // namespace mlstack::cli
