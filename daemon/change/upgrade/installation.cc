#include "daemon/change/upgrade/installation.h"

#include <absl/strings/match.h>
#include <absl/strings/strip.h>

#include "common/base/files.h"
#include "common/base/process.h"

namespace mlstack::change {
namespace {

// As in policy/packaging/rpm/mlstack.spec.
constexpr char kRpmVendor[] = "mlstack project";

// Returns the command's output, or "" if the program is missing or fails.
std::string OutputOf(const Strings& words) {
  Strings command = {FindProgram(words[0], kSystemPath).value_or("")};
  command.insert(command.end(), words.begin() + 1, words.end());
  const Finished done =
      RunAndCapture({.argv = command, .environment = {{"PATH", kSystemPath}}}).value_or(Finished());
  return done.status == 0 ? done.output : "";
}

}  // namespace

std::optional<std::string> FindPythonForSwitch() {
  constexpr char kIsRecent[] = "import sys; print(sys.version_info >= (3, 9))";
  Strings names = {"python3"};
  // openSUSE Leap 15 has 3.6 as `python3`, and later versions under their own names.
  for (const std::string& name : ListDir("/usr/bin")) {
    if (name.starts_with("python3.") && ParseUnsigned(name.substr(name.find('.') + 1)))
      names.push_back(name);
  }
  for (const std::string& name : names) {
    if (OutputOf({name, "-Es", "-c", kIsRecent}) == "True\n") return name;
  }
  return std::nullopt;
}

Installation FindInstallation(const v1::Distro& distro, bool has_release_list) {
  const std::string self = ReadLink("/proc/self/exe").value_or("");
  Installation found{.program = std::string(absl::StripSuffix(self, " (deleted)"))};
  if (OutputOf({"dpkg-query", "-S", found.program}).starts_with("mlstack:")) {
    found.kind = catalog::ReleaseKind::kDeb;
    if (absl::StrContains(OutputOf({"apt-cache", "madison", "mlstack"}), " Packages"))
      found.command = "sudo apt-get update && sudo apt-get install --only-upgrade mlstack";
  } else if (const std::string owner = OutputOf({"rpm", "-qf", "--qf=%{VENDOR}", found.program});
             !owner.empty()) {
    found.kind = catalog::ReleaseKind::kRpm;
    if (owner == kRpmVendor && has_release_list) return found;
    found.command = distro.package_manager() == "zypper" ? "sudo zypper update mlstack"
                                                         : "sudo dnf upgrade mlstack";
  } else if (!OutputOf({"pacman", "-Qqo", found.program}).empty()) {
    found.command = "sudo pacman -Syu";
  }
  return found;
}

}  // namespace mlstack::change
