#include "daemon/base/tree.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "common/base/files.h"
#include "tests/unit/testing.h"

namespace mlstack::testing {
namespace {

TEST_CASE("a worker's folder is removed at any depth, and no link in it is followed") {
  const TempDir top;
  const std::string secret = top.Write("secret/file");
  top.Write("scratch/.removing-0/file");
  REQUIRE(base::Symlink(ParentOf(secret), top.path() + "/scratch/link").ok());
  auto folder = base::OpenFolderAt(AT_FDCWD, top.path() + "/scratch");
  for (int depth = 0; depth < 3000; ++depth) {
    REQUIRE(::mkdirat(folder->get(), "deep", 0700) == 0);
    folder = base::OpenFolderAt(folder->get(), "deep");
  }
  CHECK(base::RemoveTree(top.path() + "/scratch").ok());
  CHECK(ListDir(top.path()) == Strings{"secret"});
  CHECK(Exists(secret));
}

}  // namespace
}  // namespace mlstack::testing
