#include <zip.h>

#include "common/base/files.h"
#include "daemon/base/tree.h"
#include "daemon/tasks/audit/audit_task.h"
#include "daemon/tasks/unpack/wheel.h"
#include "tests/unit/testing.h"

namespace mlstack::testing {
namespace {

TEST_CASE("no mangled wheel, RECORD or list of entry points names a file outside") {
  const TempDir folder;
  const std::string path = folder.path() + "/x.whl";
  const std::string points = "[console_scripts]\ntool = x.main:run [extra]\n";
  zip_t* archive = zip_open(path.c_str(), ZIP_CREATE, nullptr);
  for (const char* name : {"x/a.py", "x-1.dist-info/METADATA", "x-1.data/scripts/b"}) {
    const auto index =
        zip_file_add(archive, name, zip_source_buffer(archive, points.data(), points.size(), 0), 0);
    zip_set_file_compression(archive, index, index == 0 ? ZIP_CM_STORE : ZIP_CM_DEFLATE, 0);
    zip_file_set_mtime(archive, index, 1'000'000'000, 0);
  }
  REQUIRE(zip_close(archive) == 0);
  const std::string whole = ReadFile(path).value();
  Random random;
  int placed = 0;
  for (int i = 0; i < 2000; ++i) {
    for (const tasks::Script& script :
         tasks::EntryPointScripts(random.Mangle(points)).value_or(std::vector<tasks::Script>())) {
      REQUIRE(base::IsSafePath(script.name));
    }
    const std::string row = random.Mangle("\"a,\"\"b\".py\",sha256=abc,1");
    REQUIRE(tasks::ParseRecordRow(row).value_or(tasks::RecordRow()).path.size() <= row.size());

    // Most changes of length only spoil the directory at its end.
    std::string bytes = i % 4 == 0 ? random.Mangle(whole) : whole;
    bytes[random.Below(bytes.size())] = random.Pick(std::string("./\0\xff\x7f", 5));
    const auto zip = tasks::Zip::Open(
        [&](uint64_t at, std::span<char> buffer) {
          if (at > bytes.size() || buffer.size() > bytes.size() - at) return Failure("cut short");
          std::copy_n(bytes.data() + at, buffer.size(), buffer.data());
          return absl::OkStatus();
        },
        bytes.size());
    const auto entries = zip.ok() ? (*zip)->Entries() : zip.status();
    const auto files = entries.ok() ? tasks::PlaceFiles(*entries, "x", {}) : entries.status();
    for (const tasks::Placement& file : files.value_or(std::vector<tasks::Placement>())) {
      ++placed;
      REQUIRE(base::IsSafePath(file.path));
      REQUIRE((*zip)->ReadText(file.entry).value_or("").size() <= file.entry.size);
    }
  }
  CHECK(placed > 1000);
}

}  // namespace
}  // namespace mlstack::testing
