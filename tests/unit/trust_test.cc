#include <fcntl.h>
#include <sys/stat.h>

#include "common/base/files.h"
#include "daemon/base/tree.h"
#include "daemon/service/gate.h"
#include "daemon/store/take_over.h"
#include "daemon/tasks/unpack/wheel.h"
#include "mlstack/v1/health.pb.h"
#include "mlstack/v1/rules.pb.h"
#include "mlstack/v1/stack.pb.h"
#include "mlstack/v1/upkeep.pb.h"
#include "tests/unit/testing.h"

namespace mlstack::testing {
namespace {

TEST_CASE("every RPC has a rule, and a request type of its own") {
  int methods = 0;
  for (const auto* file : {v1::Machine::descriptor()->file(), v1::Plan::descriptor()->file(),
                           v1::History::descriptor()->file(), v1::Health::descriptor()->file(),
                           v1::Pins::descriptor()->file(), v1::Rules::descriptor()->file()}) {
    std::set<const void*> requests;
    for (int i = 0; i < file->service(0)->method_count(); ++i, ++methods) {
      const auto& method = *file->service(0)->method(i);
      CAPTURE(method.name());
      CHECK(requests.insert(method.input_type()).second);
      CHECK(service::AccessFor(*method.input_type()) != v1::ACCESS_UNSPECIFIED);
    }
  }
  CHECK(methods > 10);
  CHECK(service::AccessFor(*v1::RollbackRequest::descriptor()) == v1::ACCESS_MANAGE_STACKS);
}

TEST_CASE("the gate lets through only whom it should") {
  std::string asked;
  const auto decide = [&](v1::Access access, uid_t uid, const StatusOr<base::PolkitAnswer>& answer,
                          uid_t daemon = 0) {
    const auto ask = [&](const std::string& action) {
      asked = action;
      return answer;
    };
    return service::Authorize(access, {.uid = uid, .pid = 42}, daemon, ask).code();
  };
  using absl::StatusCode;
  const Status no_polkit = Failure(Reason::kUnavailable, "no bus");
  CHECK(decide(v1::ACCESS_UNSPECIFIED, 0, base::PolkitAnswer::kYes) ==
        StatusCode::kPermissionDenied);
  CHECK(decide(v1::ACCESS_READ, 1000, no_polkit) == StatusCode::kOk);
  CHECK(decide(v1::ACCESS_MANAGE_STACKS, 0, no_polkit) == StatusCode::kOk);
  CHECK(decide(v1::ACCESS_MANAGE_STACKS, 1000, no_polkit, 1000) == StatusCode::kOk);
  CHECK(decide(v1::ACCESS_MANAGE_STACKS, 1001, base::PolkitAnswer::kYes, 1000) ==
        StatusCode::kPermissionDenied);
  CHECK(asked.empty());
  CHECK(decide(v1::ACCESS_MANAGE_STACKS, 1000, no_polkit) == StatusCode::kPermissionDenied);
  CHECK(decide(v1::ACCESS_MANAGE_STACKS, 1000, base::PolkitAnswer::kNeedsPassword) ==
        StatusCode::kUnauthenticated);
  CHECK(decide(v1::ACCESS_RUN_PROBES, 1000, base::PolkitAnswer::kYes) == StatusCode::kOk);
  CHECK(asked == "org.mlstack.run-probes");
}

TEST_CASE("adoption drops set-id and write bits") {
  const TempDir top;
  REQUIRE(::chmod(top.Write("scratch/out/bin/tool").c_str(), 06777) == 0);
  REQUIRE(
      store::TakeOver(top.path() + "/scratch", "out", top.path() + "/kept", store::Links::kRefuse)
          .ok());
  struct stat info{};
  REQUIRE(::stat((top.path() + "/kept/bin/tool").c_str(), &info) == 0);
  CHECK((info.st_mode & 07777U) == 0555);
}

TEST_CASE("adoption neither follows nor keeps a way out") {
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

TEST_CASE("no name in a wheel leads out of its store entry") {
  Random random;
  const Strings parts = {"..",   ".",       "",        "a",    "a-1.data",
                         "data", "purelib", "scripts", "..\\", "x\n"};
  int placed = 0;
  for (int i = 0; i < 5000; ++i) {
    Strings path(1 + random.Below(5));
    for (std::string& part : path) part = random.Pick(parts);
    const auto placements = tasks::PlaceFiles({{.name = absl::StrJoin(path, "/")}}, "a", {});
    for (const tasks::Placement& placement : placements.value_or(std::vector<tasks::Placement>())) {
      ++placed;
      CAPTURE(placement.path);
      REQUIRE((IsWithin(placement.path, kSiteFolder) || IsWithin(placement.path, kDataFolder)));
      REQUIRE_FALSE(absl::StrContains(placement.path, ".."));
    }
  }
  CHECK(placed > 500);
}

TEST_CASE("an entry point can name neither a path nor code") {
  const auto scripts =
      tasks::EntryPointScripts("[other]\nx = ?\n[console_scripts]\r\n tool = a.b:c.d [x]\r\n");
  REQUIRE(scripts.ok());
  CHECK(scripts->at(0).name == "tool");
  CHECK(absl::StrContains(scripts->at(0).body, "from a.b import c\n"));
  CHECK_FALSE(tasks::EntryPointScripts("[console_scripts]\n../../x = a:b").ok());
  CHECK_FALSE(tasks::EntryPointScripts("[console_scripts]\nx = a:b; import os").ok());
}

TEST_CASE("any bytes become text that cannot steer a terminal") {
  CHECK(Printable("\x1b[1;31mné\x1b[0m\tok\r\n") == "né\tok\n");
  Random random;
  for (int i = 0; i < 3000; ++i) {
    const std::string text = Printable(random.Mangle("a\x1b[2J\u009b\xe2\x80\xae€😀\x07"));
    REQUIRE(Printable(text) == text);
    REQUIRE(text.find_first_of("\x1b\x07\r") == std::string::npos);
    REQUIRE_FALSE(absl::StrContains(text, "\u009b"));
  }
}

}  // namespace
}  // namespace mlstack::testing
