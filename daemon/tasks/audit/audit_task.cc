#include "daemon/tasks/audit/audit_task.h"

#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <dirent.h>
#include <re2/re2.h>
#include <sys/stat.h>

#include <set>

#include "common/base/files.h"
#include "common/python/requirement.h"
#include "daemon/base/parallel.h"
#include "daemon/base/sha256.h"
#include "daemon/base/tree.h"
#include "daemon/store/generations/component_hook.h"
#include "daemon/store/generations/venv.h"
#include "daemon/store/store.h"
#include "daemon/tasks/unpack/wheel.h"
#include "gpu/kpack.h"

namespace mlstack::tasks {
namespace {

constexpr size_t kLargestRecord = size_t{256} << 20U;
constexpr int kMostDamageListed = 100;

struct Expected {
  const v1::Package* package;
  RecordRow row;
  // What is wrong with it in the generation, or null.
  const char* problem = nullptr;
  bool stored = true;
};

const char* ProblemWith(const std::string& path, const std::string& digest) {
  struct stat info{};
  if (::lstat(path.c_str(), &info) != 0) return "missing";
  if (!S_ISREG(info.st_mode)) return "no longer a file";
  if (digest.empty()) return nullptr;
  const auto actual = base::RawSha256OfFile(path);
  if (!actual.ok()) return "unreadable";
  return absl::WebSafeBase64Escape(*actual) == digest ? nullptr : "changed";
}

bool IsSameFile(const std::string& a, const std::string& b) {
  struct stat first{};
  struct stat second{};
  return ::lstat(a.c_str(), &first) == 0 && ::lstat(b.c_str(), &second) == 0 &&
         first.st_ino == second.st_ino;
}

class Auditor {
 public:
  explicit Auditor(const worker::AuditTask& task)
      : task_(task),
        top_(task.generation().path()),
        site_(store::SiteFolderOf(task.generation().recipe().python())) {}

  StatusOr<worker::AuditResult> Run() {
    for (const v1::Package& package : task_.generation().packages()) ReadRecord(package);
    RETURN_IF_ERROR(base::ParallelFor(files_.size(), base::Cores(8), [&](size_t index, size_t) {
      Inspect(files_[index]);
      return absl::OkStatus();
    }));
    // If two packages have a file at the same path, the generation has only one of the two.
    std::set<std::string> sound;
    for (const Expected& file : files_) {
      if (file.problem == nullptr) sound.insert(Place(file.row));
    }
    for (const Expected& file : files_) {
      if (!file.stored) unfit_.insert(file.package->name());
      if (sound.insert(Place(file.row)).second) Report(file.package, Place(file.row), file.problem);
    }
    for (const std::string& own :
         Strings{"pyvenv.cfg", "generation.json", "pylock.toml", site_ + "/_mlstack_hook.py",
                 site_ + "/00-mlstack.pth", site_ + "/~mlstack.pth"}) {
      sound.insert(own);
      if (!ReadValue(JoinPath(top_, own)) && ReadFile(JoinPath(top_, own)).value_or("").empty())
        Report(nullptr, own, "missing");
    }
    CheckComponentHook(sound);
    if (ReadLink(JoinPath(top_, "bin/python")) != task_.generation().recipe().python().path()) {
      Report(nullptr, "bin/python", "no longer the link to its Python");
    }
    if (task_.find_strays()) RETURN_IF_ERROR(FindStrays(sound));
    result_.mutable_audit()->set_files(files_.size());
    result_.mutable_unfit()->Assign(unfit_.begin(), unfit_.end());
    return result_;
  }

 private:
  std::string Place(const RecordRow& row) const {
    string_view path = row.path;
    return absl::ConsumePrefix(&path, "../../../") ? std::string(path) : JoinPath(site_, path);
  }

  std::string EntryOf(const v1::Package& package) const {
    return JoinPath(task_.store_dir(), package.store_key());
  }

  void Report(const v1::Package* package, const std::string& path, const char* problem) {
    v1::Audit& audit = *result_.mutable_audit();
    audit.set_damaged_files(audit.damaged_files() + 1);
    if (audit.damage_size() >= kMostDamageListed) return;
    v1::Damage& damage = *audit.add_damage();
    if (package != nullptr) damage.set_package(package->name());
    damage.set_path(Printable(path));
    damage.set_problem(problem);
  }

  // A generation has both of the hook's files, or neither.
  void CheckComponentHook(std::set<std::string>& sound) {
    const auto exists = [&](const char* name) { return Exists(JoinPath(top_, site_, name)); };
    if (std::ranges::none_of(store::kComponentHookFiles, exists)) return;
    for (const char* name : store::kComponentHookFiles) {
      sound.insert(JoinPath(site_, name));
      if (ReadFile(JoinPath(top_, site_, name)).value_or("").empty())
        Report(nullptr, JoinPath(site_, name), "missing");
    }
  }

  // Returns the rows of the package's RECORD, or nothing if it is missing or cut short. A complete
  // RECORD ends with its own row.
  static std::optional<std::vector<RecordRow>> RowsIn(const std::string& site, const Strings& names,
                                                      const v1::Package& package) {
    for (const std::string& name : names) {
      string_view stem = name;
      if (!absl::ConsumeSuffix(&stem, ".dist-info") ||
          !NormalName(stem).starts_with(package.name() + "-") ||
          NormalName(stem.substr(0, stem.rfind('-'))) != package.name()) {
        continue;
      }
      const std::string text =
          ReadFile(JoinPath(site, name, "RECORD"), kLargestRecord).value_or("");
      std::vector<RecordRow> rows;
      for (const string_view line : absl::StrSplit(text, '\n', absl::SkipEmpty())) {
        auto row = ParseRecordRow(line);
        if (!row) return std::nullopt;
        rows.push_back(*std::move(row));
      }
      if (!rows.empty() && rows.back().path == JoinPath(name, "RECORD")) return rows;
    }
    return std::nullopt;
  }

  void ReadRecord(const v1::Package& package) {
    const std::string entry = EntryOf(package);
    const std::string stored_site = JoinPath(entry, store::kSiteFolder);
    if (site_names_.empty()) site_names_ = ListDir(JoinPath(top_, site_));
    auto rows = RowsIn(stored_site, ListDir(stored_site), package);
    if (!rows || !Exists(JoinPath(entry, "METADATA")) || !Exists(JoinPath(entry, "entry.json")))
      unfit_.insert(package.name());
    auto own = RowsIn(JoinPath(top_, site_), site_names_, package);
    if (!own) Report(&package, JoinPath(site_, "*.dist-info/RECORD"), "missing or cut short");
    if (!rows) rows = std::move(own);
    for (RecordRow& row : rows.value_or(std::vector<RecordRow>()))
      files_.push_back({&package, std::move(row)});
  }

  void Inspect(Expected& file) const {
    const std::string place = Place(file.row);
    const std::string installed = JoinPath(top_, place);
    file.problem = ProblemWith(installed, file.row.digest);
    const std::string entry = EntryOf(*file.package);
    if (file.row.digest.empty() && ParentOf(place) == "bin") {
      // An installed script is the stored text under a shebang for the generation's Python.
      const auto body = ReadFile(JoinPath(entry, store::kScriptsFolder, BaseName(place)));
      file.stored = body.ok();
      if (body.ok() && file.problem == nullptr &&
          ReadFile(installed).value_or("") !=
              store::Shebang(JoinPath(top_, "bin/python")) + *body) {
        file.problem = "changed";
      }
      return;
    }
    const std::string copy = file.row.path.starts_with("../")
                                 ? JoinPath(entry, store::kDataFolder, place)
                                 : JoinPath(entry, store::kSiteFolder, file.row.path);
    file.stored = (IsSameFile(installed, copy) ? file.problem
                                               : ProblemWith(copy, file.row.digest)) == nullptr;
    // A stub archive is left out of a generation on purpose.
    if (file.problem != nullptr && !Exists(installed) && IsStubArchive(copy))
      file.problem = nullptr;
  }

  Status FindStrays(const std::set<std::string>& known) {
    static const RE2 kOwn(R"(bin/(python[\d.t]*|python-for-uv|pip3?)|.*/__pycache__/[^/]*\.pyc)");
    return base::WalkTree(top_, [&](int, const base::DirEntry& entry, const std::string& path) {
      if (entry.type != DT_DIR && !known.contains(path) && !RE2::FullMatch(path, kOwn)) {
        Report(nullptr, path, "installed by nothing");
      }
    });
  }

  const worker::AuditTask& task_;
  const std::string top_;
  const std::string site_;
  Strings site_names_;
  std::vector<Expected> files_;
  std::set<std::string> unfit_;
  worker::AuditResult result_;
};

}  // namespace

std::optional<RecordRow> ParseRecordRow(string_view line) {
  const size_t last = line.rfind(',');
  const size_t first =
      last == string_view::npos || last == 0 ? string_view::npos : line.rfind(',', last - 1);
  if (first == string_view::npos || first == 0) return std::nullopt;
  string_view path = line.substr(0, first);
  const bool quoted = absl::ConsumePrefix(&path, "\"") && absl::ConsumeSuffix(&path, "\"");
  return RecordRow{.path = quoted ? absl::StrReplaceAll(path, {{"\"\"", "\""}}) : std::string(path),
                   .digest = std::string(
                       absl::StripPrefix(line.substr(first + 1, last - first - 1), "sha256="))};
}

Status RunAudit(const worker::AuditTask& task, const base::Emit& emit) {
  worker::Event event;
  ASSIGN_OR_RETURN(*event.mutable_audit(), Auditor(task).Run());
  emit(event);
  return absl::OkStatus();
}

}  // namespace mlstack::tasks
