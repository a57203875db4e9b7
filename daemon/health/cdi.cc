#include "daemon/health/cdi.h"

#include <absl/strings/match.h>
#include <absl/strings/strip.h>
#include <nlohmann/json.hpp>
#include <re2/re2.h>
#include <sys/stat.h>

#include "common/base/files.h"
#include "daemon/base/log.h"

namespace mlstack::health {
namespace {

constexpr char kSpecName[] = "mlstack-amd.json";

// Only paths are given, so the runtime takes each node's numbers and owner from the host.
nlohmann::ordered_json EditsFor(const Strings& paths) {
  nlohmann::ordered_json edits;
  for (const std::string& path : paths) edits["deviceNodes"].push_back({{"path", path}});
  return edits;
}

// Returns the path of another spec for amd.com/gpu. A runtime refuses any device that two specs
// define.
std::optional<std::string> RivalSpec(const Strings& folders) {
  static const RE2 kKind(R"(kind["']?\s*:\s*["']?amd\.com\\?/gpu["'\s])");
  for (const std::string& folder : folders) {
    for (const std::string& name : ListDir(folder)) {
      std::string path = JoinPath(folder, name);
      struct stat info{};
      if (name == kSpecName || !(name.ends_with(".json") || name.ends_with(".yaml")) ||
          ::stat(path.c_str(), &info) != 0 || !S_ISREG(info.st_mode)) {
        continue;
      }
      if (RE2::PartialMatch(ReadFile(path).value_or("") + "\n", kKind)) return path;
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> CdiSpec(const Inventory& inventory,
                                   const std::map<uint32_t, uint32_t>& cards) {
  std::vector<std::pair<std::string, Strings>> devices;
  std::map<std::string, Strings> groups;
  for (const KfdNode& node : inventory.nodes) {
    if (!node.hip_index || !node.render_minor) continue;
    Strings paths = {StrCat("/dev/dri/renderD", *node.render_minor)};
    if (const uint32_t* card = Find(cards, *node.render_minor)) {
      paths.push_back(StrCat("/dev/dri/card", *card));
    }
    for (const std::string& group : {node.pci, std::string("all")}) {
      groups[group].insert(groups[group].end(), paths.begin(), paths.end());
    }
    devices.emplace_back(StrCat(*node.hip_index), std::move(paths));
  }
  if (devices.empty()) return std::nullopt;
  devices.insert(devices.end(), groups.begin(), groups.end());
  // 0.5.0 is the oldest version in which a name may begin with a digit.
  nlohmann::ordered_json spec = {
      {"cdiVersion", "0.5.0"}, {"kind", "amd.com/gpu"}, {"containerEdits", EditsFor({"/dev/kfd"})}};
  for (const auto& [name, paths] : devices)
    spec["devices"].push_back({{"name", name}, {"containerEdits", EditsFor(paths)}});
  return spec.dump(2) + "\n";
}

Status CdiWriter::Write(const Inventory& inventory) const {
  std::map<uint32_t, uint32_t> cards;
  for (const KfdNode& node : inventory.nodes) {
    if (!node.hip_index || !node.render_minor) continue;
    const std::string siblings = StrCat("sys/class/drm/renderD", *node.render_minor, "/device/drm");
    for (const std::string& name : ListDir(JoinPath(sysroot_, siblings))) {
      const auto card = ParseUnsigned(absl::StripPrefix(name, "card"));
      if (card && Exists(JoinPath(sysroot_, "dev/dri", name))) cards[*node.render_minor] = *card;
    }
  }
  const std::string path = JoinPath(folder_, kSpecName);
  const auto spec = CdiSpec(inventory, cards);
  const auto rival = spec ? RivalSpec({folder_, JoinPath(sysroot_, "etc/cdi")}) : std::nullopt;
  if (!spec || rival) {
    ::unlink(path.c_str());
    return rival ? Failure(StrCat(*rival, " defines amd.com/gpu already")) : absl::OkStatus();
  }
  if (ReadFile(path).value_or("") == *spec) return absl::OkStatus();
  RETURN_IF_ERROR(MakeDirs(folder_));
  return ReplaceFile(path, *spec, 0644);
}

void CdiWriter::Update(const Inventory& inventory) {
  // Even with the same hardware, another spec may appear or this one may be removed.
  constexpr auto kReviewEvery = std::chrono::seconds(30);
  if (folder_.empty()) return;
  std::string devices;
  for (const KfdNode& node : inventory.nodes) {
    if (node.hip_index) absl::StrAppend(&devices, node.pci, " ", *node.render_minor, " ");
  }
  // While reads of the KFD topology hang, assume that it has not changed.
  const bool hung = std::ranges::any_of(inventory.cards, [](const auto& entry) {
    return entry.second.obstacle == Obstacle::kKfdHung;
  });
  const auto now = std::chrono::steady_clock::now();
  if (hung || (devices == devices_ && now < next_review_)) return;
  devices_ = std::move(devices);
  next_review_ = now + kReviewEvery;
  const Status status = WithContext(Write(inventory), "no CDI spec is written");
  if (std::exchange(last_, status) != status) base::LogIfFailed(status);
}

}  // namespace mlstack::health
