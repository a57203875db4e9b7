#include "common/base/json.h"
#include "daemon/base/config/config.h"
#include "daemon/base/config/health_config.h"
#include "daemon/health/recorder.h"
#include "tests/unit/testing.h"

namespace mlstack::testing {
namespace {

// A machine whose cards and clock the test moves.
struct Rig {
  health::Sensors& Add(const std::string& pci, const std::string& unique_id = "") {
    ids[pci] = unique_id;
    return cards[pci] = {.temperatures = {{"edge", 40, 100}},
                         .ras = {{{"umc", health::EccCounts()}}}};
  }

  health::Inventory DefaultSettings() const {
    health::Inventory inventory{.boot_id = boot};
    for (auto [pci, sensors] : cards) {
      v1::Gpu& gpu = *inventory.machine.add_gpus();
      gpu.set_pci(pci);
      gpu.set_device_id("0x740f");
      if (!ids.at(pci).empty()) gpu.set_unique_id(ids.at(pci));
      sensors.time = sensors.ras_time = time;
      inventory.cards[pci] = {
          .removable = removable,
          .sensors = std::make_shared<const health::Sensors>(std::move(sensors))};
    }
    return inventory;
  }

  // The verdicts of the GPUs.
  std::string After(int64_t seconds) {
    time += seconds;
    uptime += seconds;
    const v1::Health health =
        health::Assess(config, {DefaultSettings(), {}, health::LogState::kFollowed, time, uptime},
                       records, changes);
    Strings words;
    for (const v1::GpuHealth& gpu : health.gpus())
      words.push_back(gpu.pci() + " " + Word(gpu.verdict()));
    return Commas(words);
  }

  HealthConfig config = base::DefaultHealthConfig();
  std::map<std::string, health::Sensors> cards;
  std::map<std::string, std::string> ids;
  std::string boot = "1";
  bool removable = false;
  int64_t time = 1'800'000'000;
  int64_t uptime = 0;
  health::GpuRecords records;
  health::Changes changes;
};

TEST_CASE("corrected errors warn when they come fast, and the warning ages out") {
  Rig rig;
  uint64_t& count = rig.Add("a").ras.blocks["umc"]->correctable = 1'000'000;
  CHECK(rig.After(0) == "a pass");
  for (int minute = 0; minute < 300; ++minute, ++count)
    REQUIRE(rig.After(health::kMinute) == "a pass");
  // Spread over a week when nobody looked, this is slow too.
  count += 1000;
  CHECK(rig.After(7 * health::kDay) == "a pass");
  count += 60;
  CHECK(rig.After(30 * health::kMinute) == "a pass");
  count += 60;
  CHECK(rig.After(20 * health::kMinute) == "a warn");
  CHECK(rig.After(health::kDay) == "a warn");
  CHECK(rig.After(1) == "a pass");
}

TEST_CASE("damage outlasts reboots and years, unless a limit is set") {
  Rig rig;
  uint64_t& count = rig.Add("a").ras.blocks["umc"]->uncorrectable = 1;
  CHECK(rig.After(0) == "a fail");
  count = 0;
  rig.boot = "2";
  CHECK(rig.After(1000 * health::kDay) == "a fail");
  rig.config.set_damage_days(30);
  CHECK(rig.After(1) == "a pass");
  count = 1;
  CHECK(rig.After(1) == "a fail");
  CHECK(rig.After(31 * health::kDay) == "a pass");
  // The same figure in another boot is another error.
  rig.boot = "3";
  CHECK(rig.After(1) == "a fail");
}

TEST_CASE("a record follows its card, and not its address") {
  Rig rig;
  rig.Add("a", "A").ras.blocks["umc"]->uncorrectable = 1;
  rig.Add("b", "B");
  rig.Add("c", "C");
  CHECK(rig.After(0) == "a fail, b pass, c pass");
  rig.cards.clear();
  rig.boot = "2";
  SECTION("the buses are renumbered") {
    for (const auto& [pci, id] : {std::pair{"b", "A"}, {"c", "B"}, {"d", "C"}}) rig.Add(pci, id);
    CHECK(rig.After(1) == "b fail, c pass, d pass");
  }
  SECTION("a dead card's address goes to its neighbour") {
    for (const auto& [pci, id] : {std::pair{"a", "A"}, {"b", "C"}}) rig.Add(pci, id);
    CHECK(rig.After(1) == "a fail, b pass, c fail");
    CHECK(rig.records.at("c").unique_id() == "B");
  }
  SECTION("the bad card is replaced") {
    for (const auto& [pci, id] : {std::pair{"a", "N"}, {"b", "B"}, {"c", "C"}}) rig.Add(pci, id);
    CHECK(rig.After(1) == "a pass, b pass, c pass");
  }
}

TEST_CASE("a card without an id may move only over a reboot, and an external one may go") {
  Rig rig;
  rig.removable = GENERATE(false, true);
  rig.Add("a");
  rig.After(0);
  rig.cards.clear();
  rig.Add("b");
  CHECK(rig.After(1) == (rig.removable ? "b pass" : "a fail, b pass"));
  rig.records.erase("a");
  rig.cards.clear();
  rig.boot = "2";
  rig.Add("c");
  CHECK(rig.After(1) == "c pass");
}

TEST_CASE("two cards that swap slots keep their records while one cannot be identified") {
  Rig rig;
  rig.Add("a", "A").ras.blocks["umc"]->uncorrectable = 2;
  rig.Add("b", "B");
  rig.After(0);
  rig.boot = "2";
  rig.Add("a", "B");
  rig.Add("b");
  CHECK(rig.After(1) == "a pass, b fail");
  rig.Add("b", "A");
  CHECK(rig.After(1) == "a pass, b fail");
}

TEST_CASE("what may be a passing state is remembered only once it has lasted") {
  Rig rig;
  health::Sensors& sensors = rig.Add("a");
  sensors.pcie = {.current = {1, 2.5}, .card = {16, 16}, .slot = {16, 16}};
  const int64_t load_seconds = GENERATE(15, 25);
  sensors.busy_percent = 99;
  rig.After(0);
  CHECK(rig.After(load_seconds) == "a warn");
  sensors.busy_percent = 0;
  CHECK(rig.After(1) == (load_seconds == 15 ? "a pass" : "a warn"));
  sensors.pcie.all_ones = true;
  CHECK(rig.After(1) == "a unknown");
  CHECK(rig.After(20) == "a fail");
}

TEST_CASE("a counter that begins again does not make its neighbour's count new") {
  Rig rig;
  health::AerTotals& fatal = rig.Add("a").pcie.aer["fatal"] = {{"gpu", 1}, {"slot", 1}};
  CHECK(rig.After(0) == "a fail");
  CHECK(rig.After(2 * health::kDay) == "a pass");
  fatal["gpu"] = 0;
  CHECK(rig.After(1) == "a pass");
}

TEST_CASE("a reading that flaps shows at once, and makes few events") {
  Rig rig;
  auto& celsius = rig.Add("a").temperatures[0].celsius;
  rig.After(0);
  rig.changes = {};
  for (int round = 0; round < 1000; ++round) {
    celsius = round % 2 == 0 ? 96 : 94;
    REQUIRE(rig.After(10) == (round % 2 == 0 ? "a warn" : "a pass"));
  }
  rig.After(health::kHour);
  Strings kinds;
  for (const health::TimedEvent& timed : rig.changes.events)
    kinds.push_back(Word(timed.event.kind()));
  CHECK(kinds == Strings{"raised", "recovered", "raised", "recovered"});
}

TEST_CASE("counters of time at a heat limit warn only while they grow") {
  Rig rig;
  auto& table = rig.Add("a").metrics = {true, health::GpuMetrics{.known_version = true}};
  table.value->heat_residency["socket"] = 1795;
  table.value->xgmi_links = {.up = 7};
  CHECK(rig.After(0) == "a pass");
  table.value->heat_residency["socket"] += 5;
  CHECK(rig.After(10) == "a warn");
  CHECK(rig.After(61) == "a pass");
  table.value->xgmi_links = {.up = 6};
  CHECK(rig.After(1) == "a fail");
}

TEST_CASE("history is bounded, and sums up its samples") {
  const TempDir folder;
  Rig rig;
  rig.config.set_history_days(1);
  health::Sensors& sensors = rig.Add("a");
  health::HealthRecorder memory(rig.config, folder.path() + "/health.db");
  std::vector<v1::HealthEvent> news;
  for (int hour = 0; hour < 72; ++hour) {
    rig.time += health::kHour;
    rig.uptime += health::kHour;
    sensors.temperatures[0].celsius = hour == 10 ? 120 : hour == 60 ? 97 : 40;
    memory.Judge({rig.DefaultSettings(), {}, health::LogState::kFollowed, rig.time, rig.uptime}, "",
                 news);
  }
  const v1::HealthHistory history = *memory.History(0, rig.time);
  REQUIRE((history.events_size() == 2 && history.gpus_size() == 1));
  CHECK(history.gpus(0).samples_size() == 25);
  CHECK(history.gpus(0).overall().peak_temperature_c() == 97);
  CHECK_FALSE(history.gpus(0).overall().has_peak_power_w());

  const auto store = *health::HealthStore::Open(folder.path() + "/many.db");
  const std::vector<health::TimedEvent> events(health::HealthStore::kMostEvents + 5, {.time = 1});
  REQUIRE(store->Save({.records = {}, .events = events}).ok());
  const v1::HealthHistory many = *store->History(0, 2);
  CHECK(many.events_size() + many.events_left_out() == health::HealthStore::kMostEvents);
}

// It has just raised a warning that lasts a day.
Rig WarnedRig() {
  Rig rig;
  health::Sensors& sensors = rig.Add("a");
  rig.After(0);
  sensors.ras.blocks["umc"]->correctable = 500;
  REQUIRE(rig.After(10) == "a warn");
  return rig;
}

void Reboot(Rig& rig, int64_t seconds_by_the_clock) {
  rig.boot += "+";
  rig.time += seconds_by_the_clock;
  rig.uptime = 0;
  rig.cards.at("a").ras.blocks["umc"]->correctable = 0;
}

TEST_CASE("within a boot, a fault lasts its time whatever the clock says") {
  Rig rig = WarnedRig();
  const int64_t jump = GENERATE(40 * health::kDay, -400 * health::kDay);
  const bool corrected = GENERATE(false, true);
  rig.time += jump;
  CHECK(rig.After(6) == "a warn");
  if (corrected) rig.time -= jump;
  CHECK(rig.After(health::kDay - 6) == "a warn");
  CHECK(rig.After(1) == "a pass");
}

TEST_CASE("across a reboot, a fault ends with real time and comes back with a corrected clock") {
  Rig rig = WarnedRig();
  SECTION("the machine was off for two days") {
    Reboot(rig, 2 * health::kDay);
    CHECK(rig.After(1) == "a pass");
    rig.After(health::kDay + 1);
    CHECK(rig.records.at("a").lapsed().empty());
  }
  SECTION("it was off for most of the day") {
    Reboot(rig, 23 * health::kHour);
    CHECK(rig.After(1) == "a warn");
    rig.time += 40 * health::kDay;
    CHECK(rig.After(1) == "a warn");
    CHECK(rig.After(health::kHour) == "a pass");
  }
  SECTION("it starts with a clock that is fast") {
    Reboot(rig, 40 * health::kDay);
    rig.After(1);
    const bool cleared = GENERATE(false, true);
    if (cleared) {
      REQUIRE(health::ClearFaults(rig.config, {rig.DefaultSettings()}, {}, "me", rig.records,
                                  rig.changes)
                  .ok());
    }
    if (GENERATE(false, true)) Reboot(rig, 0);
    rig.time -= 40 * health::kDay;
    CHECK(rig.After(1) == (cleared ? "a pass" : "a warn"));
  }
  SECTION("it starts with a clock that is slow") {
    Reboot(rig, -400 * health::kDay);
    CHECK(rig.After(1) == "a warn");
    CHECK(rig.After(health::kDay + 1) == "a pass");
  }
  SECTION("the fault was seen by a clock that was slow") {
    rig.time += 400 * health::kDay;
    rig.After(1);
    Reboot(rig, health::kMinute);
    CHECK(rig.After(1) == "a warn");
  }
}

TEST_CASE("errors on both sides of a jump of the clock count towards one rate") {
  Rig rig;
  uint64_t& count = rig.Add("a").ras.blocks["umc"]->correctable;
  rig.After(0);
  count += 60;
  CHECK(rig.After(10) == "a pass");
  rig.time += GENERATE(40 * health::kDay, -40 * health::kDay);
  count += 60;
  CHECK(rig.After(10) == "a warn");
}

TEST_CASE("a wrong clock erases no event and no sample, even across a restart") {
  const TempDir folder;
  Rig rig;
  rig.Add("a").temperatures[0].celsius = 97;
  const int64_t start = rig.time;
  // Each daemon looks once, and then tells of the history up to the true time.
  const auto look = [&](int64_t error) {
    rig.time = start + error;
    rig.uptime += health::kHour;
    health::HealthRecorder memory(rig.config, folder.path() + "/health.db");
    std::vector<v1::HealthEvent> news;
    memory.Judge({rig.DefaultSettings(), {}, health::LogState::kFollowed, rig.time, rig.uptime}, "",
                 news);
    return memory.History(start - health::kHour, start + health::kHour).value();
  };
  REQUIRE(look(0).events_size() == 2);
  rig.cards.at("a").temperatures[0].celsius = 40;
  if (GENERATE(false, true)) rig.boot = "2";
  look(GENERATE(40 * health::kDay, -400 * health::kDay));
  const v1::HealthHistory history = look(0);
  REQUIRE((history.events_size() >= 2 && history.gpus_size() == 1));
  CHECK(history.events(1).kind() == v1::HEALTH_EVENT_KIND_RAISED);
  CHECK(history.gpus(0).overall().peak_temperature_c() == 97);
}

TEST_CASE("a wrong health setting or kernel rule is refused with its place") {
  const auto parse = [](const char* text) { return base::ParseConfig(text, "f", {}).status(); };
  CHECK(Says(parse("[health]\ninterval_s = 0"), "f:2: `health.interval_s` must be from 1"));
  CHECK(Says(parse("health.skip_checks = ['temprature']"), "did you mean `temperature`"));
  CHECK(Says(parse("health.ignore_gpus = ['card0']"), "not a PCI address"));
  const auto rule = [](const char* row) {
    return catalog::BuildCatalog({{"f", StrCat("[kernel_fault.reset]\n", row)}}).status();
  };
  CHECK(Says(rule("pattern = '('"), "f:2: `kernel_fault.reset.pattern` is not a regular"));
  CHECK(Says(rule("pattern = 'x*'"), "matches every line"));
  CHECK(Says(rule("verdict = 'pass'"), "must be warn or fail"));
  CHECK(Says(rule("check = 'heat'"), "must name a check"));
  CHECK(Says(rule("ends = 'lost, wedgd'"), "did you mean `wedged`"));
}

}  // namespace
}  // namespace mlstack::testing
