#include "tests/unit/testing.h"

#include "common/base/files.h"
#include "daemon/base/tree.h"

namespace mlstack::testing {

TempDir::TempDir() { REQUIRE(::mkdtemp(path_.data()) != nullptr); }

TempDir::~TempDir() { base::RemoveTree(path_).IgnoreError(); }

std::string TempDir::Write(const std::string& name, string_view text) const {
  std::string file = JoinPath(path_, name);
  REQUIRE(MakeDirs(ParentOf(file)).ok());
  REQUIRE(ReplaceFile(file, text, 0644).ok());
  return file;
}

}  // namespace mlstack::testing
