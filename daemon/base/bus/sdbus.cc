// Everything that uses sdbus-c++, whose API differs between its major versions.

#include <sdbus-c++/sdbus-c++.h>

#include <future>

#include "daemon/base/bus/connection.h"
#include "daemon/base/bus/logind.h"
#include "daemon/base/bus/polkit.h"

namespace mlstack::base {
namespace {

#if __has_include(<sdbus-c++/VTableItems.h>)  // Version 2.
using sdbus::InterfaceName, sdbus::ObjectPath, sdbus::PropertyName, sdbus::ServiceName,
    sdbus::SignalName;
using CallError = std::optional<sdbus::Error>;

template <typename T>
std::string SignatureOfType() {
  return {sdbus::signature_of_v<T>.begin(), sdbus::signature_of_v<T>.end()};
}

bool ServeOne(sdbus::IConnection& bus) { return bus.processPendingEvent(); }

class Members {
 public:
  Members(sdbus::IObject& object, std::string interface)
      : object_(object), interface_(std::move(interface)) {}

  void AddProperty(const std::string& name, const std::string& signature,
                   sdbus::property_get_callback get) {
    items_.emplace_back(sdbus::PropertyVTableItem{.name = PropertyName(name),
                                                  .signature = sdbus::Signature(signature),
                                                  .getter = std::move(get)});
  }
  void AddSignal(const std::string& name, const std::string& signature, const Strings& arguments) {
    items_.emplace_back(sdbus::SignalVTableItem{.name = SignalName(name),
                                                .signature = sdbus::Signature(signature),
                                                .paramNames = arguments});
  }
  void Publish() { object_.addVTable(interface_, std::move(items_)); }

 private:
  sdbus::IObject& object_;
  const InterfaceName interface_;
  std::vector<sdbus::VTableItem> items_;
};
#else
using InterfaceName = std::string;
using ObjectPath = std::string;
using PropertyName = std::string;
using ServiceName = std::string;
using SignalName = std::string;
using CallError = const sdbus::Error*;

template <typename T>
std::string SignatureOfType() {
  return sdbus::signature_of<T>::str();
}

bool ServeOne(sdbus::IConnection& bus) { return bus.processPendingRequest(); }

class Members {
 public:
  Members(sdbus::IObject& object, std::string interface)
      : object_(object), interface_(std::move(interface)) {}

  void AddProperty(const std::string& name, const std::string& signature,
                   sdbus::property_get_callback get) {
    object_.registerProperty(interface_, name, signature, std::move(get));
  }
  void AddSignal(const std::string& name, const std::string& signature, const Strings& arguments) {
    object_.registerSignal(interface_, name, signature, arguments);
  }
  void Publish() { object_.finishRegistration(); }

 private:
  sdbus::IObject& object_;
  const InterfaceName interface_;
};
#endif

template <typename T>
T OnTheWire(const T& value) {
  return value;
}

auto OnTheWire(const std::vector<std::array<std::string, 4>>& rows) {
  std::vector<sdbus::Struct<std::string, std::string, std::string, std::string>> structs;
  structs.reserve(rows.size());
  for (const auto& [a, b, c, d] : rows) structs.emplace_back(a, b, c, d);
  return structs;
}

std::string SignatureOf(const BusValue& value) {
  return std::visit([](const auto& held) { return SignatureOfType<decltype(OnTheWire(held))>(); },
                    value);
}

void AppendTo(sdbus::Message& message, const BusValue& value) {
  std::visit([&](const auto& held) { message << OnTheWire(held); }, value);
}

template <typename Work>
Status Catching(const Work& work) {
  try {
    work();
    return absl::OkStatus();
  } catch (const sdbus::Error& error) {
    return Failure(error.getMessage());
  }
}

class SdbusConnection final : public BusConnection {
 public:
  explicit SdbusConnection(std::function<void()> on_read)
      : bus_(sdbus::createSystemBusConnection()), on_read_(std::move(on_read)) {}

  Status TakeName(const std::string& name) {
    return Catching([&] { bus_->requestName(ServiceName(name)); });
  }

  Status Update(BusTree tree, const std::vector<BusSignal>& signals) override {
    return Catching([&] {
      const bool first = objects_.empty();
      for (auto old = objects_.begin(); old != objects_.end();) {
        const bool gone = !tree.contains(old->first);
        if (gone) old->second->emitInterfacesRemovedSignal();
        old = gone ? objects_.erase(old) : std::next(old);
      }
      const BusTree before = std::exchange(tree_, std::move(tree));
      for (const auto& [path, object] : tree_) {
        if (const BusObject* earlier = Find(before, path)) {
          AnnounceChanges(path, *earlier, object);
          continue;
        }
        Export(path, object);
        if (!first) objects_[path]->emitInterfacesAddedSignal();
      }
      for (const BusSignal& signal : signals) Send(signal);
    });
  }

  StatusOr<std::pair<pollfd, int>> Serve() override {
    // A client that never stops calling must not keep the properties from changing.
    constexpr int kMostCalls = 64;
    std::pair<pollfd, int> wait;
    RETURN_IF_ERROR(Catching([&] {
      int calls = 0;
      serving_ = true;
      while (calls < kMostCalls && ServeOne(*bus_)) ++calls;
      serving_ = false;
      const auto data = bus_->getEventLoopPollData();
      wait = {{.fd = data.fd, .events = data.events},
              calls == kMostCalls ? 0 : data.getPollTimeout()};
    }));
    return wait;
  }

 private:
  void Export(const std::string& path, const BusObject& object) {
    auto exported = sdbus::createObject(*bus_, ObjectPath(path));
    Members members(*exported, object.interface);
    for (const auto& [name, value] : object.properties) {
      members.AddProperty(name, SignatureOf(value),
                          [this, path, key = name](sdbus::PropertyGetReply& reply) {
                            AppendTo(reply, tree_.at(path).properties.at(key));
                            if (serving_) on_read_();
                          });
    }
    for (const BusSignal& signal : object.signals) {
      std::string signature;
      Strings names;
      for (const auto& [name, value] : signal.arguments) {
        signature += SignatureOf(value);
        names.push_back(name);
      }
      members.AddSignal(signal.name, signature, names);
    }
    members.Publish();
    if (objects_.empty()) exported->addObjectManager();
    objects_[path] = std::move(exported);
  }

  void AnnounceChanges(const std::string& path, const BusObject& before, const BusObject& now) {
    std::vector<PropertyName> changed;
    for (const auto& [name, value] : now.properties) {
      if (before.properties.at(name) != value) changed.emplace_back(name);
    }
    if (changed.empty()) return;
    objects_[path]->emitPropertiesChangedSignal(InterfaceName(now.interface), changed);
  }

  void Send(const BusSignal& signal) {
    sdbus::IObject& root = *objects_.begin()->second;
    sdbus::Signal message =
        root.createSignal(InterfaceName(tree_.begin()->second.interface), SignalName(signal.name));
    for (const auto& argument : signal.arguments) AppendTo(message, argument.second);
    root.emitSignal(message);
  }

  std::unique_ptr<sdbus::IConnection> bus_;
  const std::function<void()> on_read_;
  BusTree tree_;
  std::map<std::string, std::unique_ptr<sdbus::IObject>> objects_;
  // Keeps on_read_ to reads by clients, since announcing a change also reads the property.
  bool serving_ = false;
};

}  // namespace

StatusOr<std::unique_ptr<BusConnection>> BusConnection::Open(const std::string& name,
                                                             const std::function<BusTree()>& tree,
                                                             std::function<void()> on_read) {
  std::unique_ptr<SdbusConnection> connection;
  const Status connected =
      Catching([&] { connection = std::make_unique<SdbusConnection>(std::move(on_read)); });
  if (!connected.ok()) return Failure(Reason::kUnavailable, connected.message());
  RETURN_IF_ERROR(connection->Update(tree(), {}));
  RETURN_IF_ERROR(connection->TakeName(name));
  return connection;
}

std::shared_ptr<void> InhibitShutdown(const std::string& why) {
  // A bus that has stalled must not collect a thread for each job.
  static std::atomic<int> asking = 0;
  constexpr int kMostAsking = 4;
  auto lock = std::make_shared<sdbus::UnixFd>();
  if (asking >= kMostAsking) return lock;
  ++asking;
  std::thread([lock, why] {
    Catching([&] {
      const auto bus = sdbus::createSystemBusConnection();
      sdbus::createProxy(*bus, ServiceName("org.freedesktop.login1"),
                         ObjectPath("/org/freedesktop/login1"))
          ->callMethod("Inhibit")
          .onInterface("org.freedesktop.login1.Manager")
          .withArguments("shutdown:sleep", "mlstack", why, "block")
          .storeResultsTo(*lock);
    }).IgnoreError();
    --asking;
  }).detach();
  return lock;
}

StatusOr<PolkitAnswer> AskPolkit(const Caller& caller, const std::string& action, bool interactive,
                                 const std::function<bool()>& abandoned) {
  using Details = std::map<std::string, std::string>;
  using Properties = std::map<std::string, sdbus::Variant>;
  std::promise<StatusOr<PolkitAnswer>> promise;
  auto answer = promise.get_future();
  const auto on_reply = [&promise](CallError error,
                                   const sdbus::Struct<bool, bool, Details>& result) {
    if (error) {
      promise.set_value(Failure(Reason::kUnavailable, error->getMessage()));
    } else if (std::get<0>(result)) {
      promise.set_value(PolkitAnswer::kYes);
    } else {
      promise.set_value(std::get<1>(result) ? PolkitAnswer::kNeedsPassword : PolkitAnswer::kNo);
    }
  };
  try {
    // Each request has its own connection. Closing the connection cancels the request, and a
    // restart of the bus needs no handling.
    const auto authority = sdbus::createProxy(sdbus::createSystemBusConnection(),
                                              ServiceName("org.freedesktop.PolicyKit1"),
                                              ObjectPath("/org/freedesktop/PolicyKit1/Authority"));
    // The uid is passed so that polkit does not look it up from a pid that may have been reused.
    const sdbus::Struct<std::string, Properties> subject(
        "unix-process", Properties{{"pid", sdbus::Variant(static_cast<uint32_t>(caller.pid))},
                                   {"start-time", sdbus::Variant(caller.start_time)},
                                   {"uid", sdbus::Variant(static_cast<int32_t>(caller.uid))}});
    authority->callMethodAsync("CheckAuthorization")
        .onInterface("org.freedesktop.PolicyKit1.Authority")
        .withTimeout(std::chrono::seconds(interactive ? 300 : 25))
        .withArguments(subject, action, Details(), uint32_t{interactive ? 1U : 0U}, std::string())
        .uponReplyInvoke(on_reply);
    while (answer.wait_for(std::chrono::milliseconds(100)) != std::future_status::ready) {
      if (abandoned()) return PolkitAnswer::kNo;
    }
    return answer.get();
  } catch (const sdbus::Error& error) {
    return Failure(Reason::kUnavailable, error.getMessage());
  }
}

}  // namespace mlstack::base
