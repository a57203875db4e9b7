#pragma once

#include <map>
#include <string>
#include <vector>

#include "common/base/text.h"

// What another installer left. Files are only read: nothing of theirs is run.

namespace mlstack {

struct OldPackage {
  std::string version;
  // Normal names, without those that only an extra requires.
  Strings requires_names;
  // As an argument of pip, if it came from a folder, a repository or a URL and not from an index.
  std::optional<std::string> origin;
};

struct Survey {
  Strings sources;
  // By normal name.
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
