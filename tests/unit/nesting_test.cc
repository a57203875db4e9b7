// No input, however deep or damaged, crashes a parser.

#include <zip.h>

#include "client/fleet/reply.h"
#include "common/base/files.h"
#include "common/python/requirement.h"
#include "daemon/base/config/config.h"
#include "daemon/base/config/toml_text.h"
#include "daemon/base/stored_json.h"
#include "daemon/catalog/catalog.h"
#include "daemon/catalog/signed/release_list.h"
#include "daemon/store/generations/lockfile.h"
#include "daemon/tasks/audit/audit_task.h"
#include "daemon/tasks/resolve/listing.h"
#include "daemon/tasks/unpack/wheel.h"
#include "tests/unit/testing.h"

namespace mlstack::testing {
namespace {

std::string Repeated(string_view text, size_t times) {
  std::string all;
  for (size_t i = 0; i < times; ++i) all.append(text.data(), text.size());
  return all;
}

size_t DepthOf(const toml::node& node) {
  size_t below = 0;
  if (const toml::table* table = node.as_table()) {
    for (const auto& [key, value] : *table) below = std::max(below, DepthOf(value));
  } else if (const toml::array* array = node.as_array()) {
    for (const toml::node& value : *array) below = std::max(below, DepthOf(value));
  }
  return below + 1;
}

TEST_CASE("TOML that is nested too deep is refused by each of its readers") {
  constexpr size_t kLevels = 150'000;
  const std::string key = Repeated("a.", kLevels) + "a";
  const std::string text = GENERATE_COPY(
      "[" + key + "]", "[[" + key + "]]", key + " = 1", "x = {" + key + " = 1}",
      Repeated("'a' . ", kLevels) + "a = 1", "x = " + Repeated("[", kLevels),
      "x = " + Repeated("{a=", kLevels), "x = " + Repeated("[\n", kLevels),
      "x = { y = '''#'''', z = \"\\\\\", " + key + " = 1 }", "# \"\"\"\n" + key + " = 1");
  constexpr char kLimit[] = "nested deeper than the limit of 32";
  CHECK(Says(store::ParseLockfile(text).status(), kLimit));
  CHECK(Says(catalog::BuildCatalog({{.path = "f", .text = text}}).status(), kLimit));
  CHECK(Says(catalog::BuildCatalog({{.path = "f", .bans = {text}}}).status(), kLimit));
  CHECK(Says(base::ParseConfig(text, "f", {}).status(), kLimit));
  CHECK(Says(catalog::ParseReleaseList(text, "f").status(), kLimit));
}

TEST_CASE("dots and brackets in strings and comments are no nesting") {
  const std::string noise = Repeated(".[{", 100);
  CHECK(base::ParseToml(StrCat("# ", noise, "\na = '", noise, "'\nb = \"\\\"", noise,
                               "\"\nc = '''\n''", noise, "'''\nd = \"\"\"\\\"\"\"", noise,
                               "\"\"\"\ne = [", Repeated("1.5,", 100), "]\n", Repeated("f.", 31),
                               "f = 1"))
            .ok());
  CHECK(Says(base::ParseToml(Repeated("a.b.c.d.e.f = 1\n", 30'000)).status(), "more dots"));
}

TEST_CASE("no quoting hides a deep key from the limit") {
  const Strings pieces = {"\"", "'",    "\"\"\"", "'''", "\\", "#", "\n", "\r\n",     " ",
                          "x",  "\\\"", "\"\"",   "''",  ",",  "[", "]",  "\xc2\x85", "\nb = "};
  const std::string deep = Repeated("k.", 2 * base::kDeepestToml) + "k = 1";
  Random random;
  int taken = 0;
  for (int i = 0; i < 20'000; ++i) {
    const std::string& quote = pieces[random.Below(4)];
    std::string value = quote;
    for (size_t n = random.Below(4); n > 0; --n) value += random.Pick(pieces);
    value += quote;
    const std::string text = random.Coin() ? StrCat("a = ", value, "\n", deep, " # '''\"\"\"")
                                           : StrCat("a = {v = ", value, ",", deep, "}");
    const auto table = base::ParseToml(text);
    if (!table.ok()) continue;
    ++taken;
    CAPTURE(text);
    REQUIRE(DepthOf(*table) < base::kDeepestToml);
  }
  CHECK(taken > 0);
}

TEST_CASE("mangled TOML of every syntax is taken, or refused with its line") {
  const std::string whole =
      "a.'b'.\"c\" = [1, -2_0.5e3, 0x1f, inf, true, {d = 1979-05-27T07:32:00.5-07:00}]\n"
      "[e . f] # é\ng = \"\\u00e9\\n\"\nh = \"\"\"\\\n x\"\"\"\n[[i]]\nj = 07:32:00\nk = '''l'''\n";
  REQUIRE(base::ParseToml(whole).ok());
  Random random;
  for (int i = 0; i < 10'000; ++i) {
    const std::string text = random.Mangle(whole);
    CAPTURE(text);
    const Status status = base::ParseToml(text).status();
    if (!status.ok()) REQUIRE(std::isdigit(status.message()[0]));
  }
}

TEST_CASE("a chain of components has a limit, in a catalog and in a lock") {
  const auto [length, step] = GENERATE(table<int, int>({{64, 1}, {65, 1}, {65, -1}, {5000, -1}}));
  std::string catalog;
  v1::Generation generation;
  v1::Recipe& recipe = *generation.mutable_recipe();
  recipe.set_channel("pypi");
  recipe.mutable_python()->set_version("3.11");
  for (int i = 0; i < length; ++i) {
    const std::string id = StrCat("c", 50'000 + (i * step));
    v1::InstalledComponent& component = *recipe.add_components();
    component.set_id(id);
    absl::StrAppend(&catalog, "[component.", id, "]\nrequirements = ['x']\n");
    if (i == 0) continue;
    component.add_depends(recipe.components(i - 1).id());
    absl::StrAppend(&catalog, "depends = ['", component.depends(0), "']\n");
  }
  for (const Status& status : {catalog::BuildCatalog({{.path = "f", .text = catalog}}).status(),
                               store::ParseLockfile(store::Lockfile(generation)).status()}) {
    CHECK((length == 64 ? status.ok() : Says(status, "longer than the limit of 64")));
  }
}

TEST_CASE("a marker's brackets have a limit") {
  const auto nested = [](size_t levels, string_view each) {
    return StrCat("x; ", Repeated(each, levels), "os_name == 'posix'", Repeated(")", levels));
  };
  CHECK(Requirement::Parse(nested(32, "(")));
  CHECK_FALSE(Requirement::Parse(nested(33, "(")));
  CHECK_FALSE(Requirement::Parse(nested(33, "(os_name == ')' or ")));
}

TEST_CASE("JSON of any depth is read or refused") {
  constexpr size_t kLevels = 100'000;
  const std::string deep =
      GENERATE_COPY(Repeated("[", kLevels) + Repeated("]", kLevels),
                    Repeated("{\"a\":", kLevels) + "1" + Repeated("}", kLevels));
  const auto under = [&](const char* key) { return StrCat("{\"", key, "\":", deep, "}"); };
  const auto page = tasks::ParseListing(
      StrCat(R"({"files":[{"url":"a.whl","yanked":)", deep, R"(,"hashes":)", deep, "}]}"), true,
      "http://h/");
  CHECK((!page.ok() || page->files_size() == 1));
  v1::Machine machine;
  fleet::FromJson(under("gpus"), machine);
  CHECK(machine.gpus_size() <= 1);
  const TempDir folder;
  for (const char* key : {"packages", "recipe", "unknown"}) {
    v1::Generation generation;
    CHECK(Is(Reason::kDamaged, base::ReadStoredJson(folder.Write("f", under(key)), 1, generation)));
  }
}

TEST_CASE("a mangled configuration is taken, or refused with a next step") {
  const std::string whole =
      "socket = 's'\ncatalog_dirs = ['~/a']\npypi_index = 'https://u:p@h/s'\n[health]\n"
      "interval_s = 5\nignore_gpus = ['0000:03:00.0']\nskip_checks = ['xgmi']\n[gc]\nkeep = 2\n";
  REQUIRE(base::ParseConfig(whole, "/f", {}).ok());
  Random random;
  for (int i = 0; i < 2000; ++i) {
    const Status status = base::ParseConfig(random.Mangle(whole), "/f", {}).status();
    if (!status.ok()) REQUIRE(HintOf(status));
  }
}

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
      REQUIRE(IsSafePath(script.name));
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
      REQUIRE(IsSafePath(file.path));
      REQUIRE((*zip)->ReadText(file.entry).value_or("").size() <= file.entry.size);
    }
  }
  CHECK(placed > 1000);
}

}  // namespace
}  // namespace mlstack::testing
