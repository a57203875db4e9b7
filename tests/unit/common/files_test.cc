#include "common/base/files.h"

#include "tests/unit/testing.h"

namespace mlstack::testing {
namespace {

TEST_CASE("a file is replaced whole, and a failure leaves nothing behind") {
  const TempDir folder;
  const std::string path = folder.Write("file", "old");
  REQUIRE(ReplaceFile(path, "new", 0644, GENERATE(Flush::kNo, Flush::kYes)).ok());
  CHECK(ReadFile(path).value() == "new");
  folder.Write("folder/inside");
  CHECK(Says(ReplaceFile(JoinPath(folder.path(), "folder"), "text", 0644), "cannot replace"));
  CHECK(ListDir(folder.path()) == Strings{"file", "folder"});
}

}  // namespace
}  // namespace mlstack::testing
