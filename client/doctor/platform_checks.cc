// Checks the PCI bus, the memory, the kernel and the firmware of each GPU that has its driver.

#include <absl/strings/match.h>
#include <absl/strings/str_split.h>
#include <re2/re2.h>

#include "client/doctor/examination.h"
#include "client/doctor/origins.h"
#include "common/python/version.h"

namespace mlstack {
namespace {

constexpr uint64_t kPageBytes = 4096;

std::string DeviceFile(const Examination& exam, const v1::Gpu& gpu, string_view name) {
  return exam.At(JoinPath("sys/bus/pci/devices", gpu.pci(), name));
}

// Reads a property of the GPU's KFD node. `part` names one of the node's links, or is "" for the
// node itself.
uint64_t NodeProperty(const Examination& exam, const v1::Gpu& gpu, string_view part,
                      string_view key) {
  const std::string folder = exam.At(JoinPath(kKfdNodesFolder, StrCat(gpu.kfd_nodes(0))));
  return KfdProperty(ReadValue(StrCat(folder, "/", part, "properties")).value_or(""), key)
      .value_or(0);
}

void ExamineBus(Examination& exam, const std::vector<const v1::Gpu*>& cards) {
  constexpr uint64_t kNoAtomics = 0xc;
  for (const v1::Gpu* gpu : cards) {
    if ((NodeProperty(exam, *gpu, "io_links/0/", "flags") & kNoAtomics) != 0) {
      exam.findings.Add(cards.size() > 1 ? "rccl-hostcall-atomics" : "pcie-atomics",
                        StrCat("the driver says that the link of the ", gpu->name(), " at ",
                               gpu->pci(), " has no PCIe atomics"));
    }
    const std::string mode = ReadValue(DeviceFile(exam, *gpu, "iommu_group/type")).value_or("");
    if (cards.size() > 1 && mode.starts_with("DMA")) {
      exam.findings.Add("iommu-p2p", StrCat("the IOMMU group of ", gpu->pci(), " is in mode ", mode,
                                            ", not identity"));
    }
  }
}

void ExamineApuMemory(Examination& exam, const v1::Gpu& gpu) {
  static const RE2 kTotal(R"(MemTotal:\s*(\d+))");
  static const RE2 kArgument(R"(\b(amdttm|ttm)\.pages_limit=(\d+))");
  static const RE2 kOption(R"(\s*options\s+(amdttm|ttm)\s.*\bpages_limit=(\d+).*)");
  exam.findings.AddTrait("apu", StrCat("the ", gpu.name(), " is an APU"));
  const std::string module = Exists(exam.At("sys/module/amdttm")) ? "amdttm" : "ttm";
  const auto pages = ReadNumber(exam.At(JoinPath("sys/module", module, "parameters/pages_limit")));
  const uint64_t gtt = ReadNumber(DeviceFile(exam, gpu, "mem_info_gtt_total")).value_or(0);
  uint64_t kibibytes = 0;
  RE2::PartialMatch(ReadFile(exam.At("proc/meminfo")).value_or(""), kTotal, &kibibytes);
  const uint64_t limit = pages && *pages > 0 ? std::min(*pages * kPageBytes, gtt) : gtt;
  if (limit == 0 || kibibytes == 0) return;
  exam.findings.Note("APU memory",
                     StrCat("it may take ", FormatBytes(limit), " of the system's ",
                            FormatBytes(kibibytes << 10U), "; ", module, ".pages_limit sets that"));

  std::string named;
  uint64_t wanted = 0;
  RE2::PartialMatch(ReadValue(exam.At("proc/cmdline")).value_or(""), kArgument, &named, &wanted);
  for (const Place& place : LinesMatching(ModprobeFiles(exam.rules.sysroot()), kOption))
    RE2::FullMatch(place.line, kOption, &named, &wanted);
  const uint64_t asked = std::min(std::max(wanted * kPageBytes, gtt), kibibytes << 10U);
  if (asked <= limit + limit / 10) return;
  exam.findings.Add(
      "apu-memory-limit",
      StrCat(wanted > 0 ? named + ".pages_limit" : "the GTT size", " asks for ", FormatBytes(asked),
             ", but the driver uses ", module, ", and allows ", FormatBytes(limit)),
      {{"pages", StrCat(asked / kPageBytes)}});
}

void ExamineKnownBad(Examination& exam, const v1::Gpu& gpu) {
  const std::string& release = exam.rules.machine().kernel();
  const std::string kernel = release.substr(0, release.find_first_not_of("0123456789."));
  // AMD's out-of-tree driver is newer than the kernel, so the kernel's version says nothing about
  // it.
  const bool in_tree = !Exists(exam.At("sys/module/amdgpu/version"));
  for (const std::string& id : SortedKeys(exam.rules.bad_system())) {
    const v1::BadSystem& rule = exam.rules.bad_system().at(id);
    if (!rule.targets().empty() && !Contains(rule.targets(), gpu.gfx())) continue;
    const bool has_fix =
        !rule.fixed_with().empty() && NodeProperty(exam, gpu, "", rule.fixed_with()) > 0;
    if (!rule.kernel().empty() && in_tree && !has_fix && Satisfies(kernel, rule.kernel()) &&
        !RE2::FullMatch(release, rule.unless_kernel())) {
      exam.findings.Add(rule.diagnosis(),
                        StrCat("kernel ", release, " with ", gpu.gfx(), ": ", rule.why()));
    }
    if (rule.firmware().empty()) continue;
    const auto version = ParseHex(
        ReadValue(DeviceFile(exam, gpu, StrCat("fw_version/", rule.firmware(), "_fw_version")))
            .value_or(""));
    for (const std::string& bad : rule.firmware_versions()) {
      if (!version || (*version & 0xfffU) != ParseHex(bad)) continue;
      exam.findings.Add(rule.diagnosis(), StrCat(gpu.gfx(), " runs ", rule.firmware(), " firmware ",
                                                 bad, ": ", rule.why()));
    }
  }
}

}  // namespace

void ExaminePlatform(Examination& exam) {
  std::vector<const v1::Gpu*> cards;
  std::vector<const v1::Gpu*> apus;
  for (const v1::Gpu& gpu : exam.rules.machine().gpus()) {
    if (!gpu.kfd_nodes().empty()) (gpu.integrated() ? apus : cards).push_back(&gpu);
  }
  if (!cards.empty())
    exam.findings.AddTrait("card", StrCat("the ", cards[0]->name(), " is a card"));
  const v1::Machine& machine = exam.rules.machine();
  if (std::ranges::all_of(machine.gpus(), &v1::Gpu::integrated) &&
      std::ranges::count(machine.other_gpus(), "0x10de", &v1::OtherGpu::vendor_id) > 0)
    exam.findings.AddTrait("nvidia-card", "the only card is NVIDIA's");
  ExamineBus(exam, cards);
  if (cards.empty() && !apus.empty()) ExamineApuMemory(exam, *apus[0]);
  for (const v1::Gpu* gpu : cards.empty() ? apus : cards) ExamineKnownBad(exam, *gpu);
  if (Exists(exam.At("dev/accel/accel0")))
    exam.findings.Note("NPU", "/dev/accel/accel0 is present, and ROCm does not use it");
}

}  // namespace mlstack
