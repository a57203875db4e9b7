#include "daemon/tasks/resolve/routing.h"

#include "common/python/requirement.h"
#include "daemon/base/logins.h"

namespace mlstack::tasks {
namespace {

constexpr size_t kFewNames = 6;

}  // namespace

Strings IndexesFor(const worker::Routing& routing, const std::string& name) {
  for (const std::string& pattern : SortedKeys(routing.indexes())) {
    if (NameMatches(name, pattern)) return {base::PublicIndex(routing.indexes().at(pattern))};
  }
  const std::string channel = base::PublicIndex(routing.channel_index());
  const std::string pypi = base::PublicIndex(routing.pypi_index());
  if (channel.empty()) return {pypi};
  if (MatchesAny(name, routing.owned())) return {channel};
  return routing.prefer_pypi() ? Strings{pypi, channel} : Strings{channel, pypi};
}

Strings InstalledFrom(const worker::Routing& routing, const std::string& index,
                      const std::string& except) {
  Strings names = SortedKeys(routing.installed());
  std::erase_if(names, [&](const std::string& name) {
    return name == except || routing.installed().at(name).index() != index;
  });
  names.resize(std::min(names.size(), kFewNames));
  return names;
}

Strings OwnedBy(const worker::Routing& routing, const std::string& index) {
  Strings names;
  if (index != base::PublicIndex(routing.channel_index())) return names;
  for (const std::string& pattern : routing.owned()) {
    if (names.size() < kFewNames && pattern.find_first_of("*?") == std::string::npos)
      names.push_back(NormalName(pattern));
  }
  return names;
}

}  // namespace mlstack::tasks
