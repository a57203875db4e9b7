#include "daemon/health/sysfs/gpu_metrics.h"

#include <cstring>

#include "daemon/health/sysfs/metrics_attributes.h"
#include "tests/unit/testing.h"

namespace mlstack::testing {
namespace {

// A gpu_metrics table in which the chip has set only the given fields.
struct MetricsField {
  size_t offset;
  size_t bytes;
  uint64_t value;
};
std::string MetricsTable(uint8_t format, uint8_t content, uint16_t size,
                         std::vector<MetricsField> fields = {}) {
  std::string table(size, '\xff');
  fields.insert(fields.end(), {{0, 2, size}, {2, 1, format}, {3, 1, content}});
  for (const auto& [offset, bytes, value] : fields) std::memcpy(&table[offset], &value, bytes);
  return table;
}

TEST_CASE("a throttle word is read by its table's version") {
  const auto limits = [](const std::string& table) {
    return health::ParseGpuMetrics(table)->heat_limits;
  };
  // These two are equally long.
  CHECK(limits(MetricsTable(1, 3, 120, {{112, 8, uint64_t{1} << 34U}})) == Strings{"memory"});
  CHECK(limits(MetricsTable(2, 1, 120, {{108, 4, 1U << 5U}})) == Strings{"GPU"});
  CHECK(limits(MetricsTable(1, 5, 360, {{104, 4, 0b10010}})) == Strings{"memory"});
  const auto deck = health::ParseGpuMetrics(MetricsTable(2, 2, 128, {{120, 8, 96}}));
  CHECK((deck->power_limited && deck->heat_limits.empty()));
  CHECK_FALSE(health::ParseGpuMetrics(MetricsTable(1, 3, 120))->tells_limits);
}

TEST_CASE("later tables count their time at a limit") {
  const auto apu = health::ParseGpuMetrics(MetricsTable(3, 0, 264, {{244, 4, 9}, {248, 4, 7}}));
  CHECK(apu->heat_residency == std::map<std::string, uint64_t>{{"GPU", 7}});
  const auto instinct = health::ParseGpuMetrics(MetricsTable(
      1, 7, 2208, {{48, 4, 5}, {60, 4, 3}, {112, 8, 11}, {264, 2, 1}, {266, 2, 0}, {268, 2, 1}}));
  CHECK(instinct->heat_residency == std::map<std::string, uint64_t>{{"memory", 3}});
  CHECK((instinct->replays == 11U && !instinct->gfx_mhz));
  CHECK((instinct->xgmi_links->up == 2 && instinct->xgmi_links->down == 1));
}

TEST_CASE("no table that is cut short or has any header gives a value it lacks") {
  const std::string whole = MetricsTable(1, 5, 360, {{104, 4, 0}});
  for (size_t size = 0; size < whole.size(); ++size) {
    CHECK_FALSE(health::ParseGpuMetrics(whole.substr(0, size)));
  }
  Random random;
  for (int round = 0; round < 5000; ++round) {
    const auto metrics = health::ParseGpuMetrics(
        MetricsTable(random.Below(5), random.Below(11), 4 + random.Below(400)));
    if (!metrics) continue;
    REQUIRE((!metrics->tells_limits && metrics->heat_residency.empty() && !metrics->gfx_mhz &&
             !metrics->link_width && !metrics->xgmi_links));
  }
}

TEST_CASE("the heat of an APU's CPU cores is no limit of its GPU") {
  const auto limits = [](const std::string& table) {
    return health::ParseGpuMetrics(table)->heat_limits;
  };
  CHECK(limits(MetricsTable(2, 1, 120, {{108, 4, (1U << 4U) | (1U << 9U)}})).empty());
  const uint64_t of_cpu = (uint64_t{1} << 33U) | (uint64_t{1} << 46U);
  CHECK(limits(MetricsTable(2, 2, 128, {{120, 8, of_cpu}})).empty());
  CHECK(limits(MetricsTable(2, 2, 128, {{120, 8, uint64_t{1} << 47U}})) == Strings{"PROCHOT"});
}

// An attribute of version 1.9. The types are numbered u8, s8, u16, s16, u32, s32, u64, s64.
struct TaggedValues {
  uint64_t id;
  uint64_t type;
  std::vector<uint64_t> values;
};
constexpr uint64_t kU16 = 2;
constexpr uint64_t kU32 = 4;
constexpr uint64_t kU64 = 6;
constexpr uint64_t kUnset = ~uint64_t{0};

std::string LittleEndian(uint64_t value, size_t bytes) {
  return {reinterpret_cast<const char*>(&value), bytes};
}

std::string AttributeList(const std::vector<TaggedValues>& attributes) {
  std::string list = LittleEndian(attributes.size(), 4);
  for (const auto& [id, type, values] : attributes) {
    const uint64_t unit = 7;
    list += LittleEndian((unit << 24U) | (type << 20U) | (id << 10U) | values.size(), 8);
    for (const uint64_t value : values) list += LittleEndian(value, size_t{1} << (type / 2));
  }
  return list;
}

std::string TableOfList(const std::string& list) {
  return StrCat(LittleEndian(list.size() + 4, 2), "\x01\x09", list);
}

// Distinct ids of unsigned attributes, known or not, and none of their values unset.
std::vector<TaggedValues> RandomAttributes(Random& random) {
  std::vector<TaggedValues> attributes;
  for (uint64_t id = random.Below(8); id < 60; id += 1 + random.Below(8)) {
    TaggedValues& attribute = attributes.emplace_back(TaggedValues{id, 2 * random.Below(4), {}});
    attribute.values.resize(random.Below(9));
    for (uint64_t& value : attribute.values) value = random.Below(255);
  }
  return attributes;
}

TEST_CASE("version 1.9 is read by its tags, whatever the width of a counter") {
  const uint64_t counter = GENERATE(kU32, kU64);
  const auto metrics = health::ParseGpuMetrics(TableOfList(AttributeList({
      {0, kU16, {45}},
      {7, kU64, {uint64_t{3} << 16U}},
      {10, counter, {kUnset}},
      {11, counter, {900}},
      {12, counter, {5}},
      {13, counter, {6}},
      {14, counter, {7}},
      {16, kU16, {16}},
      {17, kU16, {320}},
      {24, kU64, {1}},
      {25, kU64, {2}},
      {26, kU64, {3}},
      {27, counter, {4}},
      {28, counter, {5}},
      {31, kU16, {kUnset, 1, 1, 0, 1, 2}},
      {33, kU16, {2100, 2090}},
      {37, kU16, {1300}},
      {1000, 7, {1, 2, 3}},
  })));
  REQUIRE((metrics && metrics->known_version));
  CHECK(metrics->heat_residency ==
        std::map<std::string, uint64_t>{{"socket", 5}, {"regulator", 6}, {"memory", 7}});
  CHECK((metrics->energy_j == 3 && metrics->link_width == 16U && metrics->link_speed == 320U));
  CHECK((metrics->recoveries == 1U && metrics->replays == 2U && metrics->replay_rollovers == 3U));
  CHECK((metrics->naks_sent == 4U && metrics->naks_received == 5U));
  CHECK((metrics->gfx_mhz == 2100U && metrics->memory_mhz == 1300U));
  CHECK((metrics->xgmi_links->up == 3 && metrics->xgmi_links->down == 1));
}

TEST_CASE("any list of attributes is read back, and no part of one is") {
  Random random;
  for (int round = 0; round < 100; ++round) {
    const std::vector<TaggedValues> attributes = RandomAttributes(random);
    health::MetricsAttributes expected;
    for (const auto& [id, type, values] : attributes) {
      expected[static_cast<health::MetricsAttribute>(id)].assign(values.begin(), values.end());
    }
    const std::string list = AttributeList(attributes);
    REQUIRE(health::ParseMetricsAttributes(list) == expected);
    for (int cut = 0; cut < 20; ++cut) {
      // The header is right for the shorter table, and the rest of the list lies behind it.
      const size_t size = random.Below(list.size());
      REQUIRE_FALSE(health::ParseGpuMetrics(TableOfList(list.substr(0, size)) + list.substr(size)));
    }
  }
}

TEST_CASE("a mangled list of attributes gives no more values than it has bytes") {
  CHECK_FALSE(health::ParseMetricsAttributes(AttributeList({{7, 8, {}}})));
  Random random;
  for (int round = 0; round < 2000; ++round) {
    const std::string list = random.Mangle(AttributeList(RandomAttributes(random)));
    const auto attributes = health::ParseMetricsAttributes(list);
    REQUIRE(health::ParseGpuMetrics(TableOfList(list)).has_value() == attributes.has_value());
    size_t bytes = 0;
    for (const auto& [id, values] : attributes.value_or(health::MetricsAttributes())) {
      bytes += 8 + values.size();
    }
    REQUIRE(bytes <= list.size());
  }
}

}  // namespace
}  // namespace mlstack::testing
