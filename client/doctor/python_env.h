// Reads what a Python environment holds, without importing any of its packages.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "common/base/process.h"

namespace mlstack {

struct InstalledPackage {
  std::string version;
  // The package's dist-info folder.
  std::string info;
  // Read only for torch and for packages that are built against torch.
  Strings requires_dist;
};

// A venv, a conda environment or a system's Python.
struct PythonEnv {
  std::string program;
  std::string prefix;
  // Empty if the interpreter does not run.
  std::string version;
  // sys.path, in order.
  Strings folders;
  // By normalized name. Of two packages with one name, the first on sys.path counts.
  std::map<std::string, InstalledPackage> packages;
  // The folder that `import torch` would give, and what its version.py says.
  std::string torch;
  std::optional<std::string> hip;
  std::optional<std::string> cuda;
  // The libraries and other files that may hold kernels, by their top folder in site-packages.
  std::map<std::string, Strings> native_files;

  bool has_rocm_torch() const;
  // Whether a package could have brought the file.
  bool Holds(const std::string& path) const;
};

// The first MiB of a regular file, or "".
std::string SmallText(const std::string& path);
Strings SiteFoldersBelow(const std::string& prefix);
// The keys are normalized names.
std::map<std::string, InstalledPackage> PackagesIn(const std::string& folder);

// `path` is an interpreter, the name of one on PATH, or an environment's folder.
StatusOr<PythonEnv> ReadPythonEnv(const std::string& path, const Variables& variables);

// Returns the paths whose code runs when that Python starts. Finding them runs nothing.
Strings SourcesOfCode(const std::string& path, const Variables& variables);

// Runs one of the client's scripts in `python`, for at most 30 seconds.
StatusOr<Finished> RunIn(const std::string& python, string_view script, const Strings& arguments,
                         const Variables& variables);

}  // namespace mlstack
