#include "tests/unit/testing.h"

#include <filesystem>

#include "common/base/files.h"

namespace mlstack::testing {

namespace fs = std::filesystem;

TempDir::TempDir() { REQUIRE(::mkdtemp(path_.data()) != nullptr); }

TempDir::~TempDir() {
  // The store and the generations are read-only.
  std::error_code error;
  for (fs::recursive_directory_iterator entry(path_, error), end; entry != end;
       entry.increment(error)) {
    if (fs::is_directory(entry->symlink_status(error)))
      fs::permissions(entry->path(), fs::perms::owner_all, error);
  }
  fs::remove_all(path_, error);
}

std::string TempDir::Write(const std::string& name, string_view text) const {
  std::string file = JoinPath(path_, name);
  REQUIRE(MakeDirs(ParentOf(file)).ok());
  REQUIRE(ReplaceFile(file, text, 0644).ok());
  return file;
}

}  // namespace mlstack::testing
