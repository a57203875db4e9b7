#include "daemon/store/take_over.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "common/base/files.h"
#include "daemon/base/tree.h"
#include "tests/unit/testing.h"

namespace mlstack::testing {
namespace {

TEST_CASE("taking over a folder drops set-id and write bits") {
  const TempDir top;
  REQUIRE(::chmod(top.Write("scratch/out/bin/tool").c_str(), 06777) == 0);
  REQUIRE(
      store::TakeOver(top.path() + "/scratch", "out", top.path() + "/kept", store::Links::kRefuse)
          .ok());
  struct stat info{};
  REQUIRE(::stat((top.path() + "/kept/bin/tool").c_str(), &info) == 0);
  CHECK((info.st_mode & 07777U) == 0555);
}

TEST_CASE("taking over a folder neither follows nor keeps a way out") {
  const TempDir top;
  const std::string secret = top.Write("secret/file");
  top.Write("scratch/out/sub/plain");
  const std::string trap = top.path() + "/scratch/out/sub/trap";
  const auto adopt = [&](store::Links links, const char* name = "out") {
    return store::TakeOver(top.path() + "/scratch", name, top.path() + "/kept", links).ok();
  };
  SECTION("a symbolic link") {
    const char* target = GENERATE(as<const char*>(), "/etc", "../../../secret", "up/../..");
    REQUIRE(base::Symlink(target, trap).ok());
    CHECK_FALSE(adopt(GENERATE(store::Links::kRefuse, store::Links::kKeepInside)));
  }
  SECTION("a hard link") {
    REQUIRE(::link(secret.c_str(), trap.c_str()) == 0);
    CHECK_FALSE(adopt(store::Links::kRefuse));
  }
  SECTION("a pipe") {
    REQUIRE(::mkfifo(trap.c_str(), 0600) == 0);
    CHECK_FALSE(adopt(store::Links::kRefuse));
  }
  SECTION("a link in place of the folder") {
    REQUIRE(base::Symlink(ParentOf(secret), top.path() + "/scratch/link").ok());
    CHECK_FALSE(adopt(store::Links::kKeepInside, "link"));
  }
  SECTION("but a Python's own links may stay") {
    REQUIRE(base::Symlink("../sub/plain", trap).ok());
    CHECK(adopt(store::Links::kKeepInside));
  }
  struct stat info{};
  REQUIRE(::stat(secret.c_str(), &info) == 0);
  CHECK((info.st_mode & S_IWUSR) != 0);
}

}  // namespace
}  // namespace mlstack::testing
