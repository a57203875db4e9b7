#include "daemon/health/sysfs/metrics_attributes.h"

namespace mlstack::health {
namespace {

// Takes a field off the front of `rest`. Absent if too few bytes are left.
std::optional<string_view> TakeBytes(string_view& rest, size_t count) {
  if (rest.size() < count) return std::nullopt;
  const string_view taken = rest.substr(0, count);
  rest.remove_prefix(count);
  return taken;
}

std::optional<uint64_t> TakeNumber(string_view& rest, size_t bytes) {
  const auto field = TakeBytes(rest, bytes);
  return field ? ParseMetricsField(*field) : std::nullopt;
}

// The eight bytes before an attribute's values. Nothing is aligned.
struct AttributeTag {
  explicit AttributeTag(uint64_t bits)
      : instances(bits & 0x3ffU),
        id(static_cast<MetricsAttribute>((bits >> 10U) & 0x3ffU)),
        type((bits >> 20U) & 0xfU) {}

  // The types are u8, s8, u16, s16, u32, s32, u64 and s64, in that order.
  bool has_known_type() const { return type < 8; }
  bool is_signed() const { return type % 2 == 1; }
  size_t value_bytes() const { return size_t{1} << (type / 2); }

  size_t instances;
  MetricsAttribute id;
  size_t type;
};

}  // namespace

std::optional<uint64_t> ParseMetricsField(string_view field) {
  if (field.find_first_not_of('\xff') == string_view::npos) return std::nullopt;
  uint64_t value = 0;
  for (size_t i = field.size(); i > 0; --i) {
    value = (value << 8U) | static_cast<unsigned char>(field[i - 1]);
  }
  return value;
}

std::optional<MetricsAttributes> ParseMetricsAttributes(string_view list) {
  const auto count = TakeNumber(list, 4);
  if (!count) return std::nullopt;
  MetricsAttributes attributes;
  for (uint64_t index = 0; index < *count; ++index) {
    const auto bits = TakeNumber(list, 8);
    if (!bits) return std::nullopt;
    const AttributeTag tag(*bits);
    if (!tag.has_known_type()) return std::nullopt;
    auto fields = TakeBytes(list, tag.instances * tag.value_bytes());
    if (!fields) return std::nullopt;
    if (tag.is_signed()) continue;
    MetricsValues values(tag.instances);
    for (auto& value : values) value = TakeNumber(*fields, tag.value_bytes());
    attributes.emplace(tag.id, std::move(values));
  }
  return attributes;
}

}  // namespace mlstack::health
