#include "client/render/change_text.h"

#include <absl/strings/str_replace.h>

#include "client/render/terminal.h"
#include "common/base/json.h"

namespace mlstack {

std::string MoveText(const v1::PackageChange& change) {
  if (!change.has_from()) return "+ " + change.to();
  if (!change.has_to()) return "- " + change.from();
  return change.from() == change.to() ? change.to() + ", another file"
                                      : StrCat(change.from(), " -> ", change.to());
}

std::string DifferenceText(const v1::Difference& difference) {
  Table rows;
  for (const auto* list : {&difference.settings(), &difference.changes()}) {
    for (const v1::PackageChange& change : *list) rows.push_back({change.name(), MoveText(change)});
  }
  return StrCat("Stack ", difference.stack(), ", from ",
                difference.from() == 0 ? "nothing" : StrCat("generation ", difference.from()),
                " to ", difference.to(), ":\n",
                rows.empty() ? "  no difference" : FormatTable(rows, "  "));
}

std::string UpdatesText(const v1::Updates& updates) {
  Table rows = {{"COMPONENT", "INSTALLED", "NEWEST", "TIER", "RISK", "STATE", "REASON"}};
  for (const v1::UpdateItem& item : updates.items()) {
    const bool waits = item.state() == v1::UPDATE_STATE_AVAILABLE;
    const std::string state = item.risk() == v1::RISK_BLOCKED ? "kept"
                              : waits && item.selected()
                                  ? "selected"
                                  : absl::StrReplaceAll(Word(item.state()), {{"_", " "}});
    rows.push_back(
        {item.component(), item.has_from() ? item.from() : "-", item.has_to() ? item.to() : "-",
         Word(item.tier()), item.has_risk() ? Word(item.risk()) : "-", state,
         item.state() == v1::UPDATE_STATE_FAILED ? OneLine(item.failure(), 100) : item.reason()});
  }
  return FormatTable(rows);
}

std::string AuditText(const v1::Audit& audit) {
  Table rows;
  for (const v1::Damage& damage : audit.damage()) {
    rows.push_back(
        {damage.has_package() ? damage.package() : "-", damage.problem(), damage.path()});
  }
  const uint64_t unlisted = audit.damaged_files() - audit.damage_size();
  if (unlisted > 0) rows.push_back({StrCat("and ", unlisted, " more")});
  return StrCat("files: ", audit.files(), " hashed, ", audit.damaged_files(), " damaged",
                rows.empty() ? "" : "\n", FormatTable(rows, "  "));
}

std::string CollectionText(const v1::Collection& collection, bool dry_run) {
  const char* goes = dry_run ? "would go" : "removed";
  Table rows;
  for (const v1::CollectedGeneration& each : collection.generations()) {
    rows.push_back({StrCat(each.stack(), " generation ", each.id()), each.removed() ? goes : "kept",
                    each.removed() ? FormatBytes(each.freed_bytes()) : each.reason()});
  }
  for (const v1::CollectedFiles& each : collection.files())
    rows.push_back({each.name(), goes, FormatBytes(each.freed_bytes())});
  return StrCat(FormatTable(rows), rows.empty() ? "" : "\n\n",
                dry_run ? "This would free " : "Freed ", FormatBytes(collection.freed_bytes()),
                ".");
}

}  // namespace mlstack
