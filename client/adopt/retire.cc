#include "client/adopt/retire.h"

#include <absl/strings/match.h>

#include <set>

#include "client/doctor/fixes.h"
#include "client/doctor/origins.h"
#include "client/shell/env_file.h"
#include "client/user/owner.h"
#include "common/base/files.h"

namespace mlstack {
namespace {

// Rusty Stack writes a default as one line that tests the variable and sets it.
bool OnlySetsOrDefaults(const std::string& line, const std::string& variable) {
  const std::string name = RE2::QuoteMeta(variable);
  std::string rest = line;
  RE2::Replace(
      &rest,
      StrCat(R"(^\s*(?:set -q )", name, R"(;\s*or|\[ -z "\$\{?)", name, R"((?::-)?\}?" \] &&)\s+)"),
      "");
  return OnlySets(rest, variable);
}

StatusOr<std::string> BackUp(const std::string& file) {
  ASSIGN_OR_RETURN(const std::string text, ReadFile(file));
  std::string copy = file + ".before-adopt";
  for (int number = 2; Exists(copy); ++number) copy = StrCat(file, ".before-adopt-", number);
  RETURN_IF_ERROR(CreateFile(copy, text, 0600));
  return copy;
}

}  // namespace

void FindRetirements(const Strings& files, const v1::Rules& rules, v1::Adoption& adoption) {
  for (const std::string& file : files) {
    // The block that `mlstack env --write` wrote is right for this machine, so it is left out.
    const std::string theirs = WithBlock(ReadFile(file).value_or(""), "").value_or("");
    for (const std::string& key : SortedKeys(rules.retired_variable())) {
      // The catalog's keys have no letter case.
      const RE2 mentions(StrCat("(?i)(?:.*\\W)?(", RE2::QuoteMeta(key), ")\\b.*"), RE2::Latin1);
      for (const Place& place : LinesMatching({file}, mentions)) {
        std::string name;
        RE2::FullMatch(place.line, mentions, &name);
        if (!absl::StrContains(theirs, place.line) || !Sets(place.line, name)) continue;
        const std::string& reason = rules.retired_variable().at(key);
        if (!OnlySetsOrDefaults(place.line, name) ||
            Printable(file + place.line) != file + place.line) {
          adoption.add_notices(Printable(StrCat(file, ":", place.number, " sets ", name,
                                                " and does more, so edit it yourself: ", reason)));
          continue;
        }
        v1::RetiredLine& line = *adoption.add_retirements();
        line.set_path(file);
        line.set_line(place.line);
        line.set_reason(Printable(reason));
      }
    }
  }
}

Status Retire(v1::Adoption& adoption) {
  ASSIGN_OR_RETURN(const std::string undo_log, UndoLogFolder());
  v1::FileFixes batch;
  std::set<std::string> copied;
  for (const v1::RetiredLine& line : adoption.retirements()) {
    if (copied.insert(line.path()).second) {
      ASSIGN_OR_RETURN(*adoption.add_backups(),
                       AsOwnerOf(line.path(), [&] { return BackUp(line.path()); }));
    }
    v1::FileFix& fix = *batch.add_mends();
    fix.set_kind(v1::FILE_FIX_KIND_DISABLE_LINE);
    fix.set_path(line.path());
    fix.set_line(line.line());
  }
  return ApplyFixes(batch, undo_log);
}

}  // namespace mlstack
