#include "client/text/json_string.h"

#include <nlohmann/json.hpp>

namespace mlstack {

std::string JsonStringAt(const std::string& document, const char* pointer) {
  const auto root = nlohmann::json::parse(document, nullptr, false);
  const nlohmann::json::json_pointer place(pointer);
  return root.contains(place) && root[place].is_string() ? root[place].get<std::string>() : "";
}

}  // namespace mlstack
