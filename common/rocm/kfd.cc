#include "common/rocm/kfd.h"

#include <absl/strings/str_format.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include "common/base/files.h"

namespace mlstack {
namespace {

KfdNode ReadGpuNode(const std::string& folder, string_view properties, const ValueReader& read) {
  KfdNode node;
  // On a partitioned GPU the function bits hold the partition, and a GPU is always function 0.
  const uint64_t location = KfdProperty(properties, "location_id").value_or(0);
  node.pci = absl::StrFormat("%04x:%02x:%02x.0", KfdProperty(properties, "domain").value_or(0),
                             (location >> 8U) & 0xffU, (location >> 3U) & 0x1fU);
  if (const uint64_t version = KfdProperty(properties, "gfx_target_version").value_or(0)) {
    node.gfx = GfxFromVersion(version);
  }
  node.unique_id = KfdProperty(properties, "unique_id").value_or(0);
  node.render_minor = KfdProperty(properties, "drm_render_minor");
  if (const uint64_t per_unit = KfdProperty(properties, "simd_per_cu").value_or(0)) {
    node.compute_units = KfdProperty(properties, "simd_count").value_or(0) / per_unit;
  }
  node.memory_bytes =
      KfdProperty(read(JoinPath(folder, "mem_banks/0/properties")).value_or(""), "size_in_bytes");
  return node;
}

}  // namespace

std::vector<KfdNode> ReadKfdNodes(const std::string& sysroot, const ValueReader& read) {
  const std::string root = JoinPath(sysroot, kKfdNodesFolder);
  std::vector<uint32_t> numbers;
  for (const std::string& name : ListDir(root)) {
    if (const auto number = ParseUnsigned(name)) numbers.push_back(*number);
  }
  std::ranges::sort(numbers);

  // Without /dev/kfd the runtime reaches no GPU.
  const Strings devices =
      Exists(JoinPath(sysroot, "dev/kfd")) ? ListDir(JoinPath(sysroot, "dev/dri")) : Strings();
  std::vector<KfdNode> nodes;
  uint32_t runtime_nodes = 0;
  uint32_t hip_devices = 0;
  for (const uint32_t number : numbers) {
    const std::string folder = JoinPath(root, StrCat(number));
    // A device cgroup leaves a hidden GPU listed, but unreadable.
    const auto properties = read(JoinPath(folder, "properties"));
    if (!properties) continue;
    if (KfdProperty(*properties, "simd_count").value_or(0) == 0) {
      ++runtime_nodes;
      continue;
    }
    KfdNode& node = nodes.emplace_back(ReadGpuNode(folder, *properties, read));
    node.number = number;
    if (node.render_minor && Contains(devices, StrCat("renderD", *node.render_minor))) {
      node.hip_index = hip_devices++;
      node.runtime_node = runtime_nodes++;
    }
  }
  return nodes;
}

std::optional<uint64_t> KfdProperty(string_view properties, string_view key) {
  for (size_t at = properties.find(key); at != string_view::npos;
       at = properties.find(key, at + 1)) {
    string_view rest = properties.substr(at + key.size());
    if ((at == 0 || properties[at - 1] == '\n') && absl::ConsumePrefix(&rest, " ")) {
      return ParseUnsigned(rest.substr(0, rest.find('\n')));
    }
  }
  return std::nullopt;
}

std::string GfxFromVersion(uint64_t version) {
  return absl::StrFormat("gfx%d%x%x", version / 10000, version / 100 % 100, version % 100);
}

std::optional<std::string> OverrideValue(string_view gfx) {
  if (!absl::ConsumePrefix(&gfx, "gfx") || gfx.size() < 3 || gfx.size() > 4) return std::nullopt;
  const auto major = ParseUnsigned(gfx.substr(0, gfx.size() - 2));
  const auto minor = ParseHex(gfx.substr(gfx.size() - 2, 1));
  const auto step = ParseHex(gfx.substr(gfx.size() - 1));
  if (!major || !minor || !step) return std::nullopt;
  return StrCat(*major, ".", *minor, ".", *step);
}

}  // namespace mlstack
