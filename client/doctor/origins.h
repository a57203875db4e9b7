// Finds the file and the line that set a variable or a kernel module option.
#pragma once

#include <re2/re2.h>

#include <string>
#include <vector>

#include "common/base/process.h"

namespace mlstack {

struct Place {
  std::string file;
  size_t number = 0;
  // Without its line end.
  std::string line;
};

std::vector<Place> LinesMatching(const Strings& files, const RE2& whole_line);

Strings ModprobeFiles(const std::string& sysroot);
// Returns the files that shells, sessions and the active environment read as they start, and the
// files that those source.
Strings StartUpFiles(const std::string& sysroot, const Variables& variables);
// Returns the start-up file of this user's shell.
std::string OwnStartUpFile(const Variables& variables);

std::vector<Place> LinesThatSet(const Strings& files, const std::string& variable);
bool Sets(const std::string& line, const std::string& variable);
// Whether the line does nothing but set the variable, so that it is safe to disable.
bool OnlySets(const std::string& line, const std::string& variable);
// Returns the prefix that turns the line into a comment.
std::string DisabledPrefix(const Place& place);

}  // namespace mlstack
