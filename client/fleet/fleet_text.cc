#include "client/fleet/fleet_text.h"

#include "client/render/gpu_text.h"
#include "client/render/plan_text.h"
#include "common/base/json.h"

namespace mlstack::fleet {
namespace {

Table HealthRows(const v1::Health& health) {
  if (health.has_history()) return EventTable(health.history().events());
  const auto usable = std::ranges::count_if(health.gpus(), [](const v1::GpuHealth& gpu) {
    return gpu.verdict() == v1::VERDICT_PASS || gpu.verdict() == v1::VERDICT_WARN;
  });
  return {{"USABLE", "REASON"}, {StrCat(usable, "/", health.gpus_size()), health.reason()}};
}

Strings GenerationCells(uint32_t id, const v1::Recipe& recipe) {
  return {StrCat(id), ChannelText(recipe), ComponentsText(recipe)};
}

Strings After(Strings first, const Strings& rest) {
  first.insert(first.end(), rest.begin(), rest.end());
  return first;
}

Table StatusRows(const v1::DaemonStatus& status) {
  Table rows = {{"MLSTACK", "GPUS", "JOBS", "STACK", "GENERATION", "CHANNEL", "COMPONENTS"}};
  const Strings own = {status.version(), StrCat(status.gpus_size()), StrCat(status.jobs_size())};
  for (const v1::Generation& active : status.stacks()) {
    rows.push_back(
        After(After(own, {active.stack()}), GenerationCells(active.id(), active.recipe())));
  }
  if (status.stacks().empty()) rows.push_back(After(own, {"-"}));
  return rows;
}

Table ComponentRows(const std::vector<v1::Component>& components) {
  Table rows = {{"COMPONENT", "TIER", "INSTALLED", "CHECK"}};
  for (const v1::Component& each : components) {
    rows.push_back({each.id(), Word(each.tier()),
                    each.has_version() ? each.version()
                    : each.installed() ? "yes"
                                       : "-",
                    each.has_check() ? Word(each.check().outcome()) : "-"});
  }
  return rows;
}

Table HistoryRows(const v1::History& history) {
  Table rows = {{"ACTIVE", "CREATED", "GENERATION", "CHANNEL", "COMPONENTS"}};
  for (const v1::GenerationSummary& each : history.generations()) {
    rows.push_back(After({each.active() ? "*" : "", each.created()},
                         GenerationCells(each.id(), each.recipe())));
  }
  return rows;
}

// The first row is the header. A host that gave no report has no rows.
Table RowsOf(const v1::HostReport& report, const Query& query) {
  if (report.has_health()) return HealthRows(report.health());
  if (report.has_gpus()) {
    return query.processes ? ProcessTable(report.gpus()) : GpuTable(report.gpus());
  }
  if (report.has_status()) return StatusRows(report.status());
  if (report.has_history()) return HistoryRows(report.history());
  if (report.has_info()) return ComponentRows({report.info()});
  if (!report.has_list()) return {};
  return ComponentRows({report.list().components().begin(), report.list().components().end()});
}

std::string StateOf(const v1::HostReport& report) {
  return report.reachable() ? Word(report.verdict()) : "unreachable";
}

std::string SummaryLine(const v1::FleetReport& fleet) {
  Strings states;
  std::map<std::string, int> counts;
  for (const v1::HostReport& report : fleet.hosts()) {
    if (counts[StateOf(report)]++ == 0) states.push_back(StateOf(report));
  }
  for (std::string& state : states) state = StrCat(counts[state], " ", state);
  return HealthLine(fleet.verdict(),
                    StrCat("of ", Counted(fleet.hosts_size(), "host"), ", ", Commas(states)));
}

std::string DriftText(const v1::FleetReport& fleet) {
  constexpr int kMostNamed = 8;
  Table rows;
  for (const v1::Drift& drift : fleet.drift()) {
    for (const v1::DriftGroup& group : drift.groups()) {
      const int named = std::min(group.hosts_size(), kMostNamed);
      rows.push_back(
          {&group == &drift.groups(0) ? drift.name() : "",
           group.has_version() ? group.version() : "(none)",
           StrCat(absl::StrJoin(group.hosts().begin(), group.hosts().begin() + named, ", "),
                  named < group.hosts_size() ? StrCat(" and ", group.hosts_size() - named, " more")
                                             : "")});
    }
  }
  return rows.empty() ? "" : "\n\nVersions differ:\n" + FormatTable(rows, "  ");
}

}  // namespace

std::string FleetText(const v1::FleetReport& fleet, const Query& query) {
  if (query.brief) return SummaryLine(fleet);
  Table table = {{"HOST", "HEALTH", "REASON"}};
  for (const v1::HostReport& report : fleet.hosts()) {
    const Strings own = {report.host(), StateOf(report)};
    const Table rows = RowsOf(report, query);
    if (!rows.empty())
      table[0] = After({"HOST", report.has_gpus() ? "HOST HEALTH" : "HEALTH"}, rows[0]);
    if (rows.size() < 2) {
      table.push_back(After(own, {report.has_error() ? report.error().message() : "(none)"}));
    }
    for (size_t i = 1; i < rows.size(); ++i) table.push_back(After(own, rows[i]));
  }
  return StrCat(SummaryLine(fleet), "\n\n", FormatTable(table), DriftText(fleet));
}

}  // namespace mlstack::fleet
