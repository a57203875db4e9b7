// The ids of the GPU health checks, as reports, the configuration and the catalog spell them.
#pragma once

#include <array>

namespace mlstack::base::check {

inline constexpr char kPresence[] = "presence";
inline constexpr char kDriver[] = "driver";
inline constexpr char kSysfs[] = "sysfs";
inline constexpr char kCompute[] = "compute";
inline constexpr char kUncorrectable[] = "ecc_uncorrectable";
inline constexpr char kCorrectable[] = "ecc_correctable";
inline constexpr char kBadPages[] = "bad_pages";
inline constexpr char kTemperature[] = "temperature";
inline constexpr char kThrottling[] = "throttling";
inline constexpr char kLink[] = "pcie_link";
inline constexpr char kLinkErrors[] = "pcie_errors";
inline constexpr char kXgmi[] = "xgmi";
inline constexpr char kResets[] = "resets";
inline constexpr char kRingTimeouts[] = "ring_timeouts";
inline constexpr char kPageFaults[] = "page_faults";

// All checks, in the order in which they are shown. If two have an equally bad result, the earlier
// one gives the reason for the GPU's verdict.
inline constexpr auto kAll = std::to_array<const char*>(
    {kPresence, kDriver, kSysfs, kUncorrectable, kCorrectable, kBadPages, kTemperature, kThrottling,
     kLink, kLinkErrors, kXgmi, kResets, kRingTimeouts, kPageFaults, kCompute});

}  // namespace mlstack::base::check
