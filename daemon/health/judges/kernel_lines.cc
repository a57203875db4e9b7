#include "daemon/health/judges/kernel_lines.h"

#include <absl/strings/match.h>

#include <optional>

#include "common/rocm/pci.h"

namespace mlstack::health {
namespace {

// Takes the driver's prefixes off `line`, and returns the PCI address among them, if there is one.
std::string ConsumePrefixes(re2::StringPiece& line) {
  // A crash report begins with the program's name, which any user can choose. That name is too
  // short to imitate kDevice, or kDriverName followed by a rule's pattern.
  static const RE2 kDevice(R"(amdgpu ([0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]): +)");
  // A driver that is built into the kernel has no module name after its function's.
  static const RE2 kDriverName(R"((?:amdgpu:|kfd kfd:|\[drm\]|\[drm:[\w.]+(?: \[amdgpu\])?\]) +)");
  static const RE2 kTag(R"((?:\*ERROR\*|\[\w*hub\w*\]|\[powerplay\]|\{\d+\}|RAS:) *)");
  std::string pci;
  RE2::Consume(&line, kDevice, &pci);
  while (RE2::Consume(&line, kDriverName) || RE2::Consume(&line, kTag)) {
  }
  return pci;
}

// Returns nothing unless `pattern` matches the start of `text`. Otherwise returns the address in
// the pattern's group `pci`, or "" if there is none.
std::optional<std::string> MatchStart(const RE2& pattern, re2::StringPiece text) {
  const int* group = Find(pattern.NamedCapturingGroups(), std::string("pci"));
  std::vector<re2::StringPiece> groups(group != nullptr ? *group + 1 : 0);
  if (!pattern.Match(text, 0, text.size(), RE2::ANCHOR_START, groups.data(),
                     static_cast<int>(groups.size()))) {
    return std::nullopt;
  }
  if (groups.empty() || groups.back().empty()) return "";
  // A device that is not on the PCI bus is none of the GPUs.
  return ParsePciAddress(string_view(groups.back().data(), groups.back().size()));
}

// Older kernels log one failure in several lines, and name the GPU in only some of them. The rest
// would fail the whole machine, even if that GPU is ignored or its faults are cleared.
void NameGpusOfFailures(std::vector<KernelReport>& reports) {
  std::vector<ptrdiff_t> named;
  std::vector<ptrdiff_t> unnamed;
  for (ptrdiff_t index = 0; index < std::ssize(reports); ++index) {
    if (reports[index].rule.verdict() != v1::VERDICT_FAIL) continue;
    (reports[index].pci.empty() ? unnamed : named).push_back(index);
  }
  if (named.empty()) return;
  for (const ptrdiff_t index : unnamed) {
    // The line that names the GPU usually follows, so it wins a tie.
    const auto distance = [&](ptrdiff_t other) {
      return std::pair(std::abs(other - index), other < index);
    };
    const KernelReport& nearest = reports[std::ranges::min(named, {}, distance)];
    KernelReport& report = reports[index];
    if (nearest.line.boot_id == report.line.boot_id &&
        std::abs(nearest.line.time - report.line.time) <= kSameFailureSeconds) {
      report.pci = nearest.pci;
    }
  }
}

}  // namespace

bool MayBeAboutGpus(string_view text) {
  return absl::StartsWith(text, "amdgpu") || absl::StartsWith(text, "[drm") ||
         absl::StartsWith(text, "kfd") || absl::StartsWith(text, "DMAR: [DMA");
}

KernelRules::KernelRules(std::shared_ptr<const Catalog> catalog) : catalog_(std::move(catalog)) {
  for (const std::string& id : SortedKeys(catalog_->kernel_fault())) {
    patterns_.emplace_back(id, std::make_unique<RE2>(catalog_->kernel_fault().at(id).pattern()));
  }
}

std::vector<KernelReport> KernelRules::Match(const KernelLine& line) const {
  constexpr size_t kLongestQuote = 200;
  if (!MayBeAboutGpus(line.text)) return {};

  const std::string text = OneLine(line.text, 2 * kLongestQuote);
  re2::StringPiece body(text);
  const std::string device = ConsumePrefixes(body);
  const bool from_driver = body.size() < text.size();
  std::vector<KernelReport> reports;
  for (const auto& [id, pattern] : patterns_) {
    const std::optional<std::string> named = MatchStart(*pattern, body);
    // A line from outside the driver could be about any device, so it counts only if it names one.
    if (!named || (!from_driver && named->empty())) continue;
    reports.push_back({.id = id,
                       .rule = catalog_->kernel_fault().at(id),
                       .pci = named->empty() ? device : *named,
                       .line = {line.time, line.boot_id,
                                OneLine(string_view(body.data(), body.size()), kLongestQuote)}});
  }
  return reports;
}

std::vector<KernelReport> KernelRules::MatchAll(const std::vector<KernelLine>& lines) const {
  std::vector<KernelReport> reports;
  for (const KernelLine& line : lines) std::ranges::move(Match(line), std::back_inserter(reports));
  NameGpusOfFailures(reports);
  return reports;
}

}  // namespace mlstack::health
