#include "tests/virtual_gpu/faults.h"

#include "tests/virtual_gpu/support.h"

namespace virtual_gpu {
namespace {

std::optional<std::string> Setting(const std::string& name) {
  static const auto* const kSettings = new Pairs(ReadPairs("/sys/module/virtual_gpu/faults"));
  const auto found = kSettings->find(name);
  return found != kSettings->end() ? std::optional(found->second) : std::nullopt;
}

}  // namespace

std::optional<std::string> FaultValue(const Gpu& gpu, const std::string& fault) {
  const auto only = Setting("gpu");
  return !only || std::stoi(*only) == gpu.number ? Setting(fault) : std::nullopt;
}

bool Strikes(const Gpu& gpu, const std::string& fault, const std::string& what) {
  static std::atomic<int> seen = 0;
  return FaultValue(gpu, fault) == what && seen++ >= std::stoi(Setting("after").value_or("0"));
}

void FlipBit(void* buffer) { static_cast<uint32_t*>(buffer)[1000] ^= 1U << 21U; }

}  // namespace virtual_gpu
