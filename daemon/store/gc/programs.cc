#include "daemon/store/gc/programs.h"

#include <fstream>

#include "common/base/files.h"

namespace mlstack::store {

std::set<std::string> PathsInUse(const std::string& folder) {
  std::set<std::string> paths;
  const auto add = [&](const std::string& text) {
    if (const size_t start = text.find(folder); start != std::string::npos)
      paths.insert(text.substr(start));
  };
  for (const std::string& pid : ListDir("/proc")) {
    if (!ParseUnsigned(pid)) continue;
    const std::string process = JoinPath("/proc", pid);
    Strings links = {"exe", "cwd"};
    for (const std::string& fd : ListDir(JoinPath(process, "fd"))) links.push_back("fd/" + fd);
    for (const std::string& link : links) add(ReadLink(JoinPath(process, link)).value_or(""));
    std::ifstream maps(JoinPath(process, "maps"));
    for (std::string line; std::getline(maps, line);) add(line);
  }
  return paths;
}

}  // namespace mlstack::store
