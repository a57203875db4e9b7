// Matches lines of the kernel's log against the catalog's [kernel_fault] rules, and works out which
// GPU each line is about.
#pragma once

#include <re2/re2.h>

#include <memory>
#include <string>
#include <vector>

#include "daemon/catalog/catalog.h"

namespace mlstack::health {

// Lines that are logged within this time of each other may describe one failure.
inline constexpr int64_t kSameFailureSeconds = 10;

struct KernelLine {
  int64_t time = 0;
  std::string boot_id;
  std::string text;
};

// A line that a [kernel_fault] of the catalog matches.
struct KernelReport {
  std::string id;
  catalog::KernelFault rule;
  // Empty where the line names no device, as on older kernels.
  std::string pci;
  // The text is without the driver's prefixes.
  KernelLine line;
};

// A cheap filter that passes every line from the GPU driver or from Intel's IOMMU.
bool MayBeAboutGpus(string_view text);

class KernelRules {
 public:
  explicit KernelRules(std::shared_ptr<const Catalog> catalog);

  const Catalog& catalog() const { return *catalog_; }
  // Gives a report for each rule that matches, so that a built-in rule never hides a site's.
  std::vector<KernelReport> Match(const KernelLine& line) const;
  // Matches consecutive lines. A failure that names no GPU is given to the GPU of the nearest
  // failure that does, if the two were logged within seconds of each other.
  std::vector<KernelReport> MatchAll(const std::vector<KernelLine>& lines) const;

 private:
  std::shared_ptr<const Catalog> catalog_;
  std::vector<std::pair<std::string, std::unique_ptr<RE2>>> patterns_;
};

}  // namespace mlstack::health
