#include "common/rocm/visibility.h"

#include <absl/strings/match.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <re2/re2.h>

#include "common/base/text.h"

namespace mlstack {

namespace {

bool Holds(const RuntimeGpus& gpus, const RuntimeGpu& gpu) {
  return std::ranges::count(gpus, gpu.index, &RuntimeGpu::index) > 0;
}

// ROCr ignores case and blanks around an entry. It takes a number in any of C's bases, or the start
// of exactly one UUID.
const RuntimeGpu* NamedForRocr(const RuntimeGpus& gpus, const std::string& entry) {
  if (entry.starts_with('g')) {
    const auto matches = [&](const RuntimeGpu& gpu) {
      return entry.size() > 4 && absl::StartsWithIgnoreCase(gpu.uuid, entry);
    };
    return std::ranges::count_if(gpus, matches) == 1 ? &*std::ranges::find_if(gpus, matches)
                                                     : nullptr;
  }
  char* end = nullptr;
  const auto index = static_cast<size_t>(std::strtol(entry.c_str(), &end, 0));
  return *end == '\0' && index < gpus.size() ? &gpus[index] : nullptr;
}

RuntimeGpus MaskedByRocr(const RuntimeGpus& gpus, string_view list) {
  RuntimeGpus left;
  for (const string_view written : absl::StrSplit(absl::StripSuffix(list, ","), ',')) {
    if (left.size() == gpus.size()) break;
    const std::string entry = Folded(written);
    // An empty entry keeps the whole runtime from starting.
    if (entry.empty()) return {};
    const RuntimeGpu* gpu = NamedForRocr(gpus, entry);
    if (gpu == nullptr || Holds(left, *gpu)) break;
    left.push_back(*gpu);
  }
  return left;
}

// HIP takes only a plain number, or the start of a UUID in its own case. The first match wins.
const RuntimeGpu* NamedForHip(const RuntimeGpus& gpus, string_view entry) {
  for (size_t index = 0; index < gpus.size(); ++index) {
    const std::string uuid = gpus[index].uuid.empty() ? "GPU-XX" : gpus[index].uuid;
    if (entry == StrCat(index) || (entry.size() >= 4 && absl::StartsWith(uuid, entry)))
      return &gpus[index];
  }
  return nullptr;
}

RuntimeGpus MaskedByHip(const RuntimeGpus& gpus, string_view list) {
  RuntimeGpus left;
  for (const string_view entry : absl::StrSplit(list, ',')) {
    const RuntimeGpu* gpu = NamedForHip(gpus, entry);
    if (gpu == nullptr) break;
    if (!Holds(left, *gpu)) left.push_back(*gpu);
  }
  return left;
}

}  // namespace

RuntimeGpus ListRuntimeGpus(const v1::Machine& machine, const std::vector<KfdNode>& nodes) {
  RuntimeGpus gpus;
  std::map<std::string, uint32_t> partitions;
  for (const KfdNode& node : nodes) {
    const uint32_t partition = partitions[node.pci]++;
    if (!node.hip_index) continue;
    const auto found = std::ranges::find(machine.gpus(), node.pci, &v1::Gpu::pci);
    const v1::Gpu& gpu = found != machine.gpus().end() ? *found : v1::Gpu::default_instance();
    const std::string gfx = node.gfx.value_or(gpu.gfx());
    gpus.push_back(
        {.name = StrCat("the ", gpu.name().empty() ? "GPU" : gpu.name(), " (", gfx, ")"),
         .gfx = gfx,
         .integrated = gpu.integrated(),
         .index = *node.hip_index,
         .node = *node.runtime_node,
         .uuid = node.unique_id == 0 ? "" : absl::StrFormat("GPU-%016x", node.unique_id),
         .place = partition == 0 ? node.pci : StrCat(node.pci, ", partition ", partition)});
  }
  return gpus;
}

bool IsMask(string_view variable) { return Contains(kMasks, variable); }

bool IsOverride(string_view variable) { return absl::StartsWith(variable, kOverride); }

std::string NodeOverride(uint32_t node) { return StrCat(kOverride, "_", node); }

RuntimeGpus Masked(const RuntimeGpus& gpus, const Variables& variables, const std::string& mask) {
  const std::string* list = Find(variables, mask);
  if (list == nullptr) return gpus;
  return mask == kRocrMask ? MaskedByRocr(gpus, *list) : MaskedByHip(gpus, *list);
}

std::string PlainMask(const std::string& value) {
  Strings entries;
  for (const string_view written :
       absl::StrSplit(value, absl::ByAnyChar(", \t\r"), absl::SkipEmpty())) {
    const auto number = ParseUnsigned(written);
    entries.push_back(number ? StrCat(*number) : std::string(written));
  }
  return absl::StrJoin(entries, ",");
}

std::string SecondMask(const Variables& variables) {
  return variables.contains(kHipMask) ? kHipMask : kCudaMask;
}

RuntimeGpus Visible(const RuntimeGpus& gpus, const Variables& variables) {
  return Masked(Masked(gpus, variables, kRocrMask), variables, SecondMask(variables));
}

RuntimeGpus Preferred(RuntimeGpus gpus) {
  if (!std::ranges::all_of(gpus, &RuntimeGpu::integrated))
    std::erase_if(gpus, std::mem_fn(&RuntimeGpu::integrated));
  return gpus;
}

std::string OverrideFor(const RuntimeGpu& gpu, const Variables& variables) {
  const std::string own = NodeOverride(gpu.node);
  return variables.contains(own) ? own : variables.contains(kOverride) ? kOverride : "";
}

std::optional<std::string> TargetOfOverride(const std::string& value) {
  // The runtime reads it with scanf, which allows blanks and a sign before a number, and none
  // after.
  static const RE2 kForm(R"(\s*\+?(\d+)\.\s*\+?(\d+)\.\s*\+?(\d+))");
  uint64_t major = 0;
  uint64_t minor = 0;
  uint64_t step = 0;
  if (!RE2::FullMatch(value, kForm, &major, &minor, &step)) return std::nullopt;
  if (major > 63 || minor > 255 || step > 255) return std::nullopt;
  return absl::StrFormat("gfx%d%x%x", major, minor, step);
}

std::string PosesAs(const RuntimeGpu& gpu, const Variables& variables) {
  const std::string name = OverrideFor(gpu, variables);
  return name.empty() ? gpu.gfx : TargetOfOverride(variables.at(name)).value_or(gpu.gfx);
}

RuntimeGpus HipDevices(const RuntimeGpus& gpus, const Variables& variables,
                       const Strings& known_targets) {
  for (const RuntimeGpu& gpu : gpus) {
    const std::string name = OverrideFor(gpu, variables);
    if (!name.empty() && !TargetOfOverride(variables.at(name))) return {};
  }
  RuntimeGpus left = Masked(gpus, variables, kRocrMask);
  std::erase_if(left, [&](const RuntimeGpu& gpu) {
    const std::string target = PosesAs(gpu, variables);
    return target != gpu.gfx && !Contains(known_targets, target);
  });
  return Masked(left, variables, SecondMask(variables));
}

}  // namespace mlstack
