#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "common/base/text.h"

// A target id is a processor and its features, such as "gfx90a:sramecc+:xnack-".

namespace mlstack {

// From a code object's ELF header.
std::string TargetInHeader(uint32_t flags, uint8_t abi_version);
// From an id such as "hipv4-amdgcn-amd-amdhsa--gfx90a:xnack+". Absent for the host's and others'.
std::optional<std::string> TargetInBundleId(string_view id);
// From a name such as "TensileLibrary_lazy_gfx1100.dat" or "Kernels.so-000-gfx90a-xnack+.hsaco".
std::optional<std::string> TargetInFileName(string_view name);

std::string ProcessorOf(string_view target);

// Whether code built for `built` runs on `gpu`. A feature that either leaves out is no obstacle.
bool RunsOn(string_view built, string_view gpu);
template <typename Range>
bool AnyRunsOn(const Range& built, string_view gpu) {
  return std::any_of(built.begin(), built.end(),
                     [&](const std::string& each) { return RunsOn(each, gpu); });
}

}  // namespace mlstack
