#include "gpu/tensile.h"

#include <re2/re2.h>

#include <set>

#include "common/base/files.h"
#include "gpu/target_id.h"

namespace mlstack {
namespace {

// Only a master file counts: rocBLAS finds the code objects through it, and a wheel can hold
// code objects for a target whose master file it lacks.
void AddTargetsIn(const std::string& folder, std::set<std::string>& targets) {
  static const RE2 kForOneTarget(R"(TensileLibrary(?:_lazy)?_gfx[^.]+\.(?:dat|yaml)(?:\.\w+)?)");
  static const RE2 kForAllTargets(R"(TensileLibrary\.(?:dat|yaml)(?:\.\w+)?)");
  const Strings names = ListDir(folder);
  const bool one_master = std::ranges::any_of(
      names, [](const std::string& name) { return RE2::FullMatch(name, kForAllTargets); });
  for (const std::string& name : names) {
    if (!one_master && !RE2::FullMatch(name, kForOneTarget)) continue;
    if (const auto target = TargetInFileName(name)) targets.insert(ProcessorOf(*target));
  }
}

}  // namespace

std::optional<std::string> TensileFolderOf(const std::string& path) {
  if (!BaseName(path).starts_with("librocblas.so")) return std::nullopt;
  // rocBLAS searches these folders in this order. Wheels use the last one.
  const std::string folder = ParentOf(path);
  for (const char* relative : {"library", "../rocblas/library"}) {
    if (Exists(JoinPath(folder, relative))) return JoinPath(folder, relative);
  }
  return JoinPath(folder, "rocblas/library");
}

Strings TensileTargets(const Strings& folders) {
  std::set<std::string> targets;
  for (const std::string& folder : folders) {
    AddTargetsIn(folder, targets);
    // AMD's wheels give some targets a subfolder, such as "gfx942" or "gfx90a-xnack-".
    for (const std::string& name : ListDir(folder)) {
      if (name.starts_with("gfx")) AddTargetsIn(JoinPath(folder, name), targets);
    }
  }
  return ToStrings(targets);
}

std::string DescribeTensileTargets(const Strings& targets) {
  return StrCat("rocBLAS has Tensile libraries for ", targets.empty() ? "no GPU" : Commas(targets));
}

}  // namespace mlstack
