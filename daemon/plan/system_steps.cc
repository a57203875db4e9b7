#include "daemon/plan/system_steps.h"

#include <absl/strings/match.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <re2/re2.h>

#include "common/base/files.h"

namespace mlstack::plan {
namespace {

// Returns the most specific row for the distro, trying keys from "ubuntu-24.04" through "rhel-9" to
// the package manager's name.
template <typename Map>
const typename Map::mapped_type* ForDistro(const Map& rows, const v1::Distro& distro) {
  const std::string major = distro.version().substr(0, distro.version().find('.'));
  for (const std::string& key :
       {StrCat(distro.id(), "-", distro.version()), StrCat(distro.id(), "-", major),
        StrCat(distro.family(), "-", major), distro.id(), distro.package_manager()}) {
    if (const auto* row = Find(rows, key)) return row;
  }
  return nullptr;
}

Strings Joined(Strings first, const Strings& rest) {
  first.insert(first.end(), rest.begin(), rest.end());
  return first;
}

struct Source {
  // Such as "mlstack-rocm-7-2". Empty for the distro's own packages.
  std::string name;
  // For apt, the suite and the component follow the URL.
  std::string url;
  std::string key;
};

using Steps = std::vector<SystemStep>;

std::string SourceFile(const std::string& manager, const std::string& root,
                       const std::string& name) {
  if (manager == "apt") return JoinPath(root, "etc/apt/sources.list.d", name + ".list");
  return JoinPath(root, manager == "dnf" ? "etc/yum.repos.d" : "etc/zypp/repos.d", name + ".repo");
}

Steps AptSteps(const Source& source, const Strings& packages) {
  const Strings apt = {"env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-y", "-q"};
  Steps steps;
  if (!source.name.empty()) {
    std::string host;
    RE2::PartialMatch(source.url, "//([^/: ]+)", &host);
    const std::string key = StrCat("/etc/apt/keyrings/", source.name,
                                   absl::StrContains(source.key, "BEGIN PGP") ? ".asc" : ".gpg");
    const std::string list = SourceFile("apt", "/", source.name);
    steps = {
        {.file = key, .contents = source.key},
        {.file = list, .contents = StrCat("deb [signed-by=", key, "] ", source.url, "\n")},
        // Give the repository priority, since the distro has older packages of the same names.
        {.file = StrCat("/etc/apt/preferences.d/", absl::StrReplaceAll(source.name, {{".", "-"}})),
         .contents = StrCat("Package: *\nPin: origin \"", host, "\"\nPin-Priority: 600\n")},
        // Fail if the repository is down, so that the distro's packages are not installed instead.
        {.command =
             Joined(apt, {"update", "--error-on=any", "--no-list-cleanup", "-o",
                          "Dir::Etc::SourceList=" + list, "-o", "Dir::Etc::SourceParts=-"})}};
  }
  steps.push_back({.command = Joined(apt, {"update"})});
  steps.push_back({.command = Joined(apt, Joined({"install", "--no-remove", "-o",
                                                  "Dpkg::Options::=--force-confold"},
                                                 packages))});
  return steps;
}

Steps RpmSteps(bool dnf, const std::string& root, const v1::Distro& distro, const Source& source,
               const Strings& packages) {
  const bool elsewhere = root != "/";
  Steps steps;
  if (!source.name.empty()) {
    const std::string key = JoinPath(root, "etc/pki/rpm-gpg", source.name + ".asc");
    steps = {{.file = key, .contents = source.key},
             {.command = {"rpm", "--root", root, "--import", key}},
             {.file = SourceFile(dnf ? "dnf" : "zypper", root, source.name),
              .contents = StrCat("[", source.name, "]\nname=", source.name, "\nbaseurl=",
                                 source.url, "\nenabled=1\npriority=50\ngpgcheck=1\ngpgkey=file://",
                                 key, "\n", dnf ? "skip_if_unavailable=0\n" : "")}};
  }
  Strings command = dnf ? Strings{"dnf", "-y"} : Strings{"zypper", "--non-interactive"};
  if (elsewhere && dnf) {
    command = Joined(command, {"--installroot=" + root, "--releasever=" + distro.version(),
                               "--setopt=reposdir=" + JoinPath(root, "etc/yum.repos.d")});
  } else if (elsewhere) {
    command = Joined(command, {"--root", root});
  }
  if (!dnf && !source.name.empty())
    steps.push_back({.command = Joined(command, {"refresh", source.name})});
  steps.push_back({.command = Joined(command, Joined({"install"}, packages))});
  return steps;
}

// The package lists are not refreshed, since on Arch that would cause a partial upgrade.
Steps PacmanSteps(const std::string& root, const Strings& packages) {
  Strings command = {"pacman", "-S", "--needed", "--noconfirm"};
  for (const auto& [option, path] : {std::pair{"--root", ""},
                                     {"--config", "etc/pacman.conf"},
                                     {"--dbpath", "var/lib/pacman"},
                                     {"--gpgdir", "etc/pacman.d/gnupg"},
                                     {"--cachedir", "var/cache/pacman/pkg"},
                                     {"--hookdir", "etc/pacman.d/hooks"},
                                     {"--logfile", "var/log/pacman.log"}}) {
    if (root != "/") command = Joined(command, {option, JoinPath(root, path)});
  }
  return {{.command = Joined(command, packages)}};
}

StatusOr<Strings> PackageNames(const catalog::Names& patterns, const v1::Machine& machine,
                               const Strings& targets) {
  static const RE2 kName(R"([A-Za-z0-9][\w.+~-]*)");
  Strings names;
  for (const std::string& pattern : patterns.names()) {
    const bool per_target = absl::StrContains(pattern, "{target}");
    if (per_target && targets.empty())
      return BadInput("its packages are for one GPU each, and none is known here",
                      "give --target gfxN");
    for (const std::string& gfx : per_target ? targets : Strings{""}) {
      names.push_back(
          absl::StrReplaceAll(pattern, {{"{target}", gfx}, {"{kernel}", machine.kernel()}}));
      if (!RE2::FullMatch(names.back(), kName) || names.back().ends_with('-'))
        return Failure(StrCat("`", names.back(), "` is not the name of a package"),
                       "correct that `system` table in the catalog");
    }
  }
  return names;
}

}  // namespace

StatusOr<const catalog::Repository*> RepositoryFor(const Catalog& catalog,
                                                   const std::string& package_set,
                                                   const v1::Machine& machine) {
  const catalog::SystemPackageSet& own = catalog.system().at(package_set);
  const v1::Distro& distro = machine.distro();
  if (own.kernel_driver() && machine.wsl()) {
    return Failure("WSL2 has no use for a kernel driver",
                   "install AMD's Adrenalin driver in Windows");
  }
  if (distro.immutable()) {
    return Failure(
        StrCat(distro.name(), " is not meant to have its packages changed"),
        "use channel latest, whose wheels need nothing of the system, or a container with "
        "/dev/kfd and /dev/dri");
  }
  const catalog::Repository* repository = Find(catalog.repository(), own.repository());
  const std::string* url = repository != nullptr ? ForDistro(repository->urls(), distro) : nullptr;
  if (ForDistro(own.packages(), distro) == nullptr || (repository != nullptr && url == nullptr)) {
    return Failure(StrCat("the catalog has no packages of it for ", distro.name()),
                   StrCat("use channel latest's wheels, or add them to [system.", package_set,
                          "] in a site catalog"));
  }
  if (url == nullptr || url->empty()) return nullptr;
  if (repository->fingerprints().empty()) {
    return Failure(StrCat("the catalog has no fingerprint for the key at ", repository->key_url()),
                   StrCat("get it from its publisher, and set repository.", own.repository(),
                          ".fingerprints in a site catalog"));
  }
  return repository;
}

StatusOr<Steps> SystemSteps(const Catalog& catalog, const v1::Machine& machine,
                            const SystemOrder& order) {
  const catalog::SystemPackageSet& package_set = catalog.system().at(order.package_set);
  const v1::Distro& distro = machine.distro();
  ASSIGN_OR_RETURN(const catalog::Repository* repository,
                   RepositoryFor(catalog, order.package_set, machine));
  ASSIGN_OR_RETURN(const Strings packages, PackageNames(*ForDistro(package_set.packages(), distro),
                                                        machine, order.targets));
  Source source;
  if (repository != nullptr)
    source = {.name = "mlstack-" + package_set.repository(),
              .url = *ForDistro(repository->urls(), distro),
              .key = order.key};
  const std::string& manager = distro.package_manager();
  if (manager == "apt") return AptSteps(source, packages);
  if (manager == "dnf" || manager == "zypper")
    return RpmSteps(manager == "dnf", order.root, distro, source, packages);
  if (manager == "pacman" && repository == nullptr) return PacmanSteps(order.root, packages);
  return Failure(StrCat("mlstack cannot install this with ", manager),
                 StrCat("install these yourself: ", absl::StrJoin(packages, " ")));
}

Strings RivalSources(const Catalog& catalog, const v1::Machine& machine, const SystemOrder& order) {
  const catalog::SystemPackageSet& own = catalog.system().at(order.package_set);
  Strings files;
  for (const std::string& id : SortedKeys(catalog.system())) {
    const catalog::SystemPackageSet& other = catalog.system().at(id);
    const auto* ours = ForDistro(own.packages(), machine.distro());
    const auto* theirs = ForDistro(other.packages(), machine.distro());
    if (ours == nullptr || theirs == nullptr || other.repository().empty() ||
        own.repository().empty() || other.repository() == own.repository() ||
        std::ranges::find_first_of(ours->names(), theirs->names()) == ours->names().end())
      continue;
    files.push_back(SourceFile(machine.distro().package_manager(), order.root,
                               "mlstack-" + other.repository()));
  }
  return files;
}

Strings PrimaryFingerprints(const Strings& lines) {
  constexpr size_t kFingerprintField = 9;
  Strings fingerprints;
  bool primary = false;
  for (const std::string& line : lines) {
    const Strings fields = absl::StrSplit(line, ':');
    if (fields[0] == "fpr" && primary && fields.size() > kFingerprintField)
      fingerprints.push_back(fields[kFingerprintField]);
    primary = fields[0] == "pub" || fields[0] == "sec";
  }
  return fingerprints;
}

bool IsLockedOut(const std::string& output) {
  static const RE2 kLocked(
      "Could not get lock|System management is locked|unable to lock database|"
      "can't create transaction lock");
  return RE2::PartialMatch(output, kLocked);
}

}  // namespace mlstack::plan
