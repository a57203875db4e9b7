#pragma once

#include <re2/re2.h>

#include <string>
#include <vector>

#include "common/base/process.h"

// Which file and line a setting comes from.

namespace mlstack {

struct Place {
  std::string file;
  size_t number = 0;
  // Without its line end.
  std::string line;
};

std::vector<Place> LinesMatching(const Strings& files, const RE2& whole_line);

Strings ModprobeFiles(const std::string& sysroot);
// What shells, sessions and the active environment read as they start, and the files that those
// source.
Strings StartUpFiles(const std::string& sysroot, const Variables& variables);
// The file that this user's shell reads.
std::string OwnStartUpFile(const Variables& variables);

std::vector<Place> LinesThatSet(const Strings& files, const std::string& variable);
bool Sets(const std::string& line, const std::string& variable);
// Whether the line does nothing else, so that it can be disabled.
bool OnlySets(const std::string& line, const std::string& variable);
// What makes a comment of it.
std::string DisabledPrefix(const Place& place);

}  // namespace mlstack
