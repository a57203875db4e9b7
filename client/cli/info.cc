#include "client/cli/command.h"
#include "client/render/plan_text.h"
#include "common/base/json.h"

namespace mlstack::cli {
namespace {

void ShowInfo(const v1::Component& component) {
  std::vector<Strings> rows = {
      {"tier", Word(component.tier())},
      {"kind", component.kind()},
      {"stack", component.stack()},
      {"GPUs", Commas(component.targets())},
      {"conflicts with", Commas(component.conflicts())},
      {"tested", component.tested()},
      {"depends on", Commas(component.depends())},
      {"requires", Commas(component.requirements())},
      {"recommends", Commas(component.recommends())},
      {"installed", component.installed() ? "yes" : "no"},
      {"version", StrCat(component.version(), component.pinned() ? " (pinned)" : "")}};
  if (component.has_check()) {
    rows.push_back({"check", CheckText(component.check())});
    rows.push_back({"checked", component.check().checked()});
  }
  std::erase_if(rows, [](const Strings& row) { return row[1].empty(); });
  Print(StrCat(component.id(), ": ", component.summary(), "\n", FormatTable(rows, "  ")));
}

}  // namespace

const Command kInfo = {
    .name = "info",
    .summary = "Describe one component",
    .details =
        R"(To see what it would bring to this machine, run `mlstack install COMPONENT
--dry-run`.

Example:
  mlstack info pytorch)",
    .options = kStack | kJson,
    .arguments = {.name = "COMPONENT", .help = "See `mlstack list`", .least = 1, .most = 1},
    .run = [](Daemon& daemon, const Invocation& invocation) {
      v1::GetComponentRequest request;
      request.set_id(invocation.arguments[0]);
      return Report(daemon, invocation, request, ShowInfo);
    }};

}  // namespace mlstack::cli
