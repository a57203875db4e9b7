#pragma once

#include <sys/types.h>

#include <chrono>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "common/base/text.h"

namespace mlstack::base {

// A reading that tells "the card has none" from "the card should have one".
template <typename T>
struct Reading {
  bool unreadable() const { return offered && !value; }

  bool offered = false;
  std::optional<T> value;
};

// A run of sysfs reads on a thread of its own. A read from a wedged driver may never return, and
// no signal ends it, so whoever waits for a reader can leave it behind.
//
// The thread shares no descriptors with the daemon, and so cannot keep its lock or its socket
// alive. `work` must therefore use none but those it opens, and own all that it refers to.
class TimedReader {
 public:
  using Clock = std::chrono::steady_clock;
  enum class State : uint8_t { kDone, kSlow, kHung };

  // Files below the `avoided` folders count as unreadable, and are not touched.
  static std::shared_ptr<TimedReader> Start(std::function<void(TimedReader&)> work,
                                            Strings avoided = {});

  // For `work`. Bytes gives a file as it is, and Text a value without surrounding space.
  Reading<std::string> Bytes(const std::string& path) { return Read(path, false); }
  Reading<std::string> Text(const std::string& path);
  Reading<uint64_t> Number(const std::string& path);
  std::optional<std::string> Value(const std::string& path) { return Text(path).value; }
  bool Avoids(const std::string& path) const;

  // Returns when it is done, when one read has lasted `patience`, or at `deadline`. A reader
  // that was found hung reads nothing more, even if that read returns.
  State Wait(Clock::duration patience, Clock::time_point deadline = Clock::time_point::max());

  // The file of the read that hung.
  std::string HungOn() const;
  // Whether to keep away from that file. Its replacement, as by a new driver, is worth a try.
  bool StillHung() const;

 private:
  Reading<std::string> Read(const std::string& path, bool is_text);

  Strings avoided_;
  mutable std::mutex mutex_;
  std::condition_variable finished_;
  bool done_ = false;
  bool hung_ = false;
  // Empty between reads.
  std::string path_;
  Clock::time_point read_start_;
  std::string hung_on_;
  std::pair<ino_t, mode_t> hung_file_;
};

}  // namespace mlstack::base
