#pragma once

#include <map>
#include <optional>
#include <string>

#include "common/base/process.h"

namespace mlstack {

struct InstalledPackage {
  std::string version;
  // Its dist-info folder.
  std::string info;
  // Only of torch, and of what is built against it.
  Strings requires_dist;
};

// A venv, a conda environment or a system's Python, as it is on disk. Nothing in it is imported.
struct PythonEnv {
  std::string program;
  std::string prefix;
  // Empty if it does not run.
  std::string version;
  // sys.path, in order.
  Strings folders;
  // By normal name. The first on the path counts.
  std::map<std::string, InstalledPackage> packages;
  // The folder that `import torch` would give, and what its version.py says.
  std::string torch;
  std::optional<std::string> hip;
  std::optional<std::string> cuda;
  // Its libraries and other files that may hold kernels, by their top folder.
  std::map<std::string, Strings> native_files;

  bool has_rocm_torch() const;
  // Whether a package could have brought the file.
  bool Holds(const std::string& path) const;
};

// The first MiB of a regular file, or "".
std::string SmallText(const std::string& path);
Strings SiteFoldersBelow(const std::string& prefix);
// By normal name.
std::map<std::string, InstalledPackage> PackagesIn(const std::string& folder);

// `path` is an interpreter, the name of one on PATH, or an environment's folder.
StatusOr<PythonEnv> ReadPythonEnv(const std::string& path, const Variables& variables);

// The places whose code runs when that Python starts. Nothing is run to find them.
Strings SourcesOfCode(const std::string& path, const Variables& variables);

// Runs one of the client's scripts in it, for at most half a minute.
StatusOr<Finished> RunIn(const std::string& python, string_view script, const Strings& arguments,
                         const Variables& variables);

}  // namespace mlstack
