#include "daemon/catalog/signed/release_list.h"

#include "common/python/version.h"
#include "daemon/base/config/toml_reader.h"
#include "daemon/base/sha256.h"
#include "daemon/base/url.h"

namespace mlstack::catalog {
namespace {

const release::File* ReleaseFileFor(const release::Release& release, const Strings& platforms,
                                    ReleaseKind kind) {
  const auto& packages = kind == ReleaseKind::kDeb ? release.deb() : release.rpm();
  const auto& files = kind == ReleaseKind::kArchive ? release.archive() : packages;
  for (const std::string& platform : platforms) {
    if (const release::File* file = Find(files, platform)) return file;
  }
  return nullptr;
}

}  // namespace

StatusOr<release::List> ParseReleaseList(string_view text, const std::string& file) {
  release::List list;
  base::Origins origins;
  RETURN_IF_ERROR(base::MergeToml(text, file, 1, list, origins));
  for (auto& [version, release] : *list.mutable_release()) {
    const std::string key = "release." + version;
    if (!Version::Parse(version))
      return origins.Error(key, "is not a version", R"(write it like [release."1.2.0"])");
    for (auto* files : {release.mutable_deb(), release.mutable_rpm(), release.mutable_archive()}) {
      for (auto& [platform, each] : *files) {
        each.set_sha256(Folded(each.sha256()));
        if (each.url().empty() || !base::ResolveLink("https://list.invalid/", each.url()) ||
            !base::IsSha256(each.sha256()))
          return origins.Error(key, StrCat("has no usable file for ", platform),
                               "give its `url`, and the `sha256` that sha256sum prints");
      }
    }
  }
  return list;
}

const char* NameOf(ReleaseKind kind) {
  if (kind == ReleaseKind::kArchive) return "archive";
  return kind == ReleaseKind::kDeb ? "deb" : "rpm";
}

Strings PlatformsOf(const v1::Distro& distro, const std::string& arch) {
  return {Folded(StrCat(distro.id(), distro.has_version() ? "-" : "", distro.version(), "-", arch)),
          Folded("linux-" + arch)};
}

v1::Upgrade ChooseUpgrade(const release::List& list, const std::string& current,
                          const Strings& platforms, ReleaseKind kind) {
  v1::Upgrade upgrade;
  upgrade.set_from(current);
  upgrade.set_state(v1::UPGRADE_STATE_CURRENT);
  const Version running = Version::Parse(current).value_or(Version());
  std::map<Version, const release::Release*> newer;
  for (const auto& [text, release] : list.release()) {
    const Version version = Version::Parse(text).value_or(running);
    if (running < version && (running.IsPrerelease() || !version.IsPrerelease()))
      newer[version] = &release;
  }
  for (const auto& [version, release] : newer) {
    const release::File* file = ReleaseFileFor(*release, platforms, kind);
    if (file == nullptr) {
      upgrade.set_detail(StrCat(version.ToString(), " has no ", NameOf(kind), " for ",
                                absl::StrJoin(platforms, " or ")));
      continue;
    }
    upgrade.clear_detail();
    upgrade.set_state(v1::UPGRADE_STATE_AVAILABLE);
    upgrade.set_to(version.ToString());
    upgrade.set_url(file->url());
    upgrade.set_sha256(file->sha256());
  }
  return upgrade;
}

}  // namespace mlstack::catalog
