// Publishes objects with read-only properties and signals on the system D-Bus.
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
  // The name and value of each argument.
  std::vector<std::pair<std::string, BusValue>> arguments;
};

// An object with one interface of read-only properties.
struct BusObject {
  std::string interface;
  std::map<std::string, BusValue> properties;
  // One example of each signal that the object sends, from which its signature is declared.
  std::vector<BusSignal> signals;
};

// Objects by path. The first object is the ObjectManager of the others.
using BusTree = std::map<std::string, BusObject>;

// Only one thread may use a connection. After any error it must be discarded.
class BusConnection {
 public:
  // Exports the objects, and then requests the bus name `name`. `on_read` is called when a client
  // reads a property. Fails with UNAVAILABLE if there is no bus.
  static StatusOr<std::unique_ptr<BusConnection>> Open(const std::string& name,
                                                       const std::function<BusTree()>& tree,
                                                       std::function<void()> on_read);
  virtual ~BusConnection() = default;

  // Replaces the tree, announces the changes, and then sends `signals` from the first object.
  virtual Status Update(BusTree tree, const std::vector<BusSignal>& signals) = 0;
  // Answers a batch of waiting calls. Returns what to poll next, and the timeout in milliseconds.
  virtual StatusOr<std::pair<pollfd, int>> Serve() = 0;
};

}  // namespace mlstack::base
