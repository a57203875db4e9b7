#include "tests/virtual_gpu/topology.h"

#include <filesystem>
#include <string_view>

#include "tests/virtual_gpu/support.h"

namespace virtual_gpu {
namespace {

constexpr std::string_view kNodes = "/sys/devices/virtual/kfd/kfd/topology/nodes/";

std::vector<Gpu> ReadGpus() {
  std::vector<Gpu> gpus;
  for (int node = 0;; ++node) {
    const std::string folder = std::string(kNodes) + std::to_string(node);
    if (!std::filesystem::exists(folder)) return gpus;
    Gpu gpu{.number = static_cast<int>(gpus.size())};
    std::ifstream(folder + "/gpu_id") >> gpu.id;
    if (gpu.id == 0) continue;
    const Pairs properties = ReadPairs(folder + "/properties");
    gpu.render_minor = std::stoul(properties.at("drm_render_minor"));
    gpu.target_version = std::stoul(properties.at("gfx_target_version"));
    gpus.push_back(gpu);
  }
}

}  // namespace

const std::vector<Gpu>& Gpus() {
  static const auto* const kGpus = new std::vector<Gpu>(ReadGpus());
  return *kGpus;
}

const Gpu& GpuWithId(uint32_t id) {
  for (const Gpu& gpu : Gpus()) {
    if (gpu.id == id) return gpu;
  }
  NotModelled("a GPU with the id " + std::to_string(id));
}

std::optional<std::string> ShrunkProperties(const char* path) {
  // One compute unit of CDNA, or one workgroup processor of RDNA.
  constexpr int kSimds = 4;
  constexpr char kSystemHeap[] = "0";
  if (!std::string_view(path).starts_with(kNodes)) return std::nullopt;
  Pairs properties = ReadPairs(path);
  if (properties.contains("simd_count") && properties["simd_count"] != "0") {
    properties["simd_count"] = std::to_string(kSimds);
  } else if (properties.contains("heap_type") && properties["heap_type"] != kSystemHeap) {
    properties["size_in_bytes"] = std::to_string(kMemoryBytes);
  } else {
    return std::nullopt;
  }
  std::string text;
  for (const auto& [name, value] : properties) text.append(name + " ").append(value + "\n");
  return text;
}

}  // namespace virtual_gpu
