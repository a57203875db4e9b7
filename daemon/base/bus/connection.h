#pragma once

#include <poll.h>

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "common/base/text.h"

namespace mlstack::base {

using BusValue =
    std::variant<bool, uint32_t, uint64_t, std::string, Strings, std::map<std::string, std::string>,
                 std::map<std::string, uint32_t>, std::map<std::string, double>,
                 std::vector<std::array<std::string, 4>>>;

struct BusSignal {
  std::string name;
  // With their names.
  std::vector<std::pair<std::string, BusValue>> arguments;
};

// An object with one interface of read-only properties.
struct BusObject {
  std::string interface;
  std::map<std::string, BusValue> properties;
  // An example of each signal that it sends.
  std::vector<BusSignal> signals;
};

// By path. The first is the ObjectManager of the others.
using BusTree = std::map<std::string, BusObject>;

// A tree of objects on the system bus, for one thread. After any error it is of no more use.
class BusConnection {
 public:
  // It takes `name` once the objects are there. `on_read` is called when a client reads a
  // property. UNAVAILABLE means that there is no bus.
  static StatusOr<std::unique_ptr<BusConnection>> Open(const std::string& name,
                                                       const std::function<BusTree()>& tree,
                                                       std::function<void()> on_read);
  virtual ~BusConnection() = default;

  // Announces what differs, and then sends the signals from the first object.
  virtual Status Update(BusTree tree, const std::vector<BusSignal>& signals) = 0;
  // Answers some of the waiting calls, and tells what to wait for, and for how many milliseconds.
  virtual StatusOr<std::pair<pollfd, int>> Serve() = 0;
};

}  // namespace mlstack::base
