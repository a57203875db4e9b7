#include "daemon/bus/polkit.h"

#include <sdbus-c++/sdbus-c++.h>

#include <future>

namespace mlstack {

StatusOr<PolkitAnswer> AskPolkit(const Caller& caller, const std::string& action, bool interactive,
                                 const std::function<bool()>& abandoned) {
  using Details = std::map<std::string, std::string>;
  using Properties = std::map<std::string, sdbus::Variant>;
  std::promise<StatusOr<PolkitAnswer>> promise;
  auto answer = promise.get_future();
  const auto on_reply = [&promise](const sdbus::Error* error,
                                   const sdbus::Struct<bool, bool, Details>& result) {
    if (error != nullptr) {
      promise.set_value(absl::UnavailableError(error->getMessage()));
    } else if (std::get<0>(result)) {
      promise.set_value(PolkitAnswer::kYes);
    } else {
      promise.set_value(std::get<1>(result) ? PolkitAnswer::kNeedsPassword : PolkitAnswer::kNo);
    }
  };
  try {
    // A connection for each question: closing it withdraws the question, and a bus that has
    // restarted needs no care.
    const auto authority =
        sdbus::createProxy(sdbus::createSystemBusConnection(), "org.freedesktop.PolicyKit1",
                           "/org/freedesktop/PolicyKit1/Authority");
    // With the uid given, polkit does not look it up from a pid that may have changed hands.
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
    return absl::UnavailableError(error.getMessage());
  }
}

}  // namespace mlstack
