// Splits a worker's output streams into log lines and events.
#pragma once

#include <deque>
#include <functional>
#include <string>

#include "daemon/base/worker_events.h"

namespace mlstack::jobs {

// Whether the user and password of a URL stay in a line.
enum class LoginsInOutput : uint8_t { kKeep, kHide };

// Cuts what a worker prints into printable lines of bounded length, and keeps the last ones.
class LineReader {
 public:
  LineReader(std::function<void(const std::string&)> on_line, LoginsInOutput logins)
      : on_line_(std::move(on_line)), logins_(logins) {}

  void Feed(string_view data);
  void Finish();
  const std::deque<std::string>& tail() const { return tail_; }

 private:
  std::function<void(const std::string&)> on_line_;
  LoginsInOutput logins_;
  std::string partial_;
  std::deque<std::string> tail_;
};

// Cuts a built-in worker's answers into events.
class EventReader {
 public:
  explicit EventReader(base::Emit on_event) : on_event_(std::move(on_event)) {}

  Status Feed(string_view data);

 private:
  base::Emit on_event_;
  std::string buffer_;
};

}  // namespace mlstack::jobs
