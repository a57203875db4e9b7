// The workers' HTTP(S) client, on libcurl, with range requests, retries and index logins.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "daemon/base/logins.h"

namespace mlstack::tasks {

// The bytes from `begin` up to, and not including, `end`.
struct Range {
  uint64_t begin = 0;
  uint64_t end = 0;

  uint64_t size() const { return end - begin; }
  bool operator==(const Range&) const = default;
};

struct Response {
  long status = 0;
  // After redirects.
  std::string url;
  // By lower-case name.
  std::map<std::string, std::string> headers;
  // Filled when the request has no sink.
  std::string body;

  bool ok() const { return status >= 200 && status < 300; }
  std::string Header(const char* name) const;
};

struct Request {
  std::string url;
  bool head = false;
  std::optional<Range> range;
  std::string accept;
  // Makes it a POST, which follows no redirect.
  std::string post_json;
  // Takes the body of a successful response, piece by piece.
  std::function<Status(const Response&, string_view)> sink;
};

// Thread-safe. Each request in flight has a connection of its own, so that a server's speed limit
// per connection does not slow them all. Proxies and extra CAs come from the environment.
class Http {
 public:
  // The logins and tokens in these URLs are sent to their own origins, and to no other.
  explicit Http(const Strings& index_urls);
  ~Http();
  Http(const Http&) = delete;
  Http& operator=(const Http&) = delete;

  // Makes one attempt. A temporary failure, such as a broken connection or a 503, is kTransient.
  StatusOr<Response> SendOnce(const Request& request);
  // Retries transient failures. The request must have no sink.
  StatusOr<Response> Send(const Request& request);

  const base::Logins& logins() const { return logins_; }

 private:
  using Clock = std::chrono::steady_clock;

  void* TakeHandle();
  // Waits for as long as the server has asked with Retry-After, or fails if that is too long.
  Status AwaitTurn(const std::string& url);

  const base::Logins logins_;
  std::mutex mutex_;
  // The end of each origin's Retry-After pause.
  std::map<std::string, Clock::time_point> not_before_;
  std::vector<void*> idle_;
};

// Repeats `attempt` while it fails as kTransient, a few times with growing pauses. The count starts
// again whenever `advanced` says that an attempt got somewhere.
Status Retrying(const std::function<Status()>& attempt,
                const std::function<bool()>& advanced = nullptr);

// Returns the error for an HTTP status, such as "cannot fetch URL: the server answered 404".
Status Refusal(const std::string& url, long status);

}  // namespace mlstack::tasks
