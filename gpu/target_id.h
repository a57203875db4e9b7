// Finds and compares AMD GPU target ids. A target id is a processor and its features, such as
// "gfx90a:sramecc+:xnack-".
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "common/base/text.h"

namespace mlstack {

// Returns the target that a code object's ELF header names.
std::string TargetInHeader(uint32_t flags, uint8_t abi_version);
// Returns the target in an id such as "hipv4-amdgcn-amd-amdhsa--gfx90a:xnack+", or nothing if the
// entry is not for an AMD GPU.
std::optional<std::string> TargetInBundleId(string_view id);
// From a name such as "TensileLibrary_lazy_gfx1100.dat" or "Kernels.so-000-gfx90a-xnack+.hsaco".
std::optional<std::string> TargetInFileName(string_view name);

std::string ProcessorOf(string_view target);

// Whether code built for `built` runs on `gpu`. A feature that either id omits matches any setting.
bool RunsOn(string_view built, string_view gpu);
template <typename Range>
bool AnyRunsOn(const Range& built, string_view gpu) {
  return std::any_of(built.begin(), built.end(),
                     [&](const std::string& each) { return RunsOn(each, gpu); });
}

}  // namespace mlstack
