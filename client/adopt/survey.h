// Lists what another installer left, for `mlstack adopt`. It only reads the files, and runs none of
// them.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "common/base/text.h"

namespace mlstack {

struct OldPackage {
  std::string version;
  // Normalized names, without those that only an extra requires.
  Strings requires_names;
  // Where the package came from, as an argument of pip. Absent if it came from an index.
  std::optional<std::string> origin;
};

struct Survey {
  Strings sources;
  // By normalized name.
  std::map<std::string, OldPackage> packages;
  // The installer's own ids, each with the file or folder that shows it.
  std::map<std::string, std::string> ids;
  // Folders that hold the user's models and outputs.
  Strings user_data;
  Strings environment_files;
  Strings notices;
};

// `path` is a venv, its Python, a home with Rusty Stack in it, or that home's .mlstack.
StatusOr<Survey> TakeSurvey(const std::string& path);

}  // namespace mlstack
