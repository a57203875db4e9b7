// Reads sysfs with a timeout, so that a hung GPU driver cannot hang the daemon.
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

// The result of a read. `offered` is false if the driver has no such attribute. If it is true and
// there is no value, the attribute exists but could not be read.
template <typename T>
struct Reading {
  bool unreadable() const { return offered && !value; }

  bool offered = false;
  std::optional<T> value;
};

// Runs a series of reads on a thread of its own. A read from a hung driver may never return, and no
// signal interrupts it, so the caller can abandon the thread.
//
// The thread shares no descriptors with the daemon, and so cannot keep the daemon's lock or socket
// open. `work` must therefore use only descriptors that it opens, and own all that it refers to.
class TimedReader {
 public:
  using Clock = std::chrono::steady_clock;
  enum class State : uint8_t { kDone, kSlow, kHung };

  // Files below the `avoided` folders count as unreadable, and are not touched.
  static std::shared_ptr<TimedReader> Start(std::function<void(TimedReader&)> work,
                                            Strings avoided = {});

  // `work` reads through these functions. Bytes returns a file unchanged, and Text trims it.
  Reading<std::string> Bytes(const std::string& path) { return Read(path, false); }
  Reading<std::string> Text(const std::string& path);
  Reading<uint64_t> Number(const std::string& path);
  std::optional<std::string> Value(const std::string& path) { return Text(path).value; }
  bool Avoids(const std::string& path) const;

  // Waits until `work` is done (kDone), one read has lasted `patience` (kHung), or `deadline`
  // passes (kSlow). A reader that has hung reads nothing more, even if that read returns.
  State Wait(Clock::duration patience, Clock::time_point deadline = Clock::time_point::max());

  // Returns the path of the file whose read hung.
  std::string HungOn() const;
  // Whether the reader is still stuck and the file should be avoided. False once the file has been
  // replaced, as by reloading the driver.
  bool StillHung() const;

 private:
  Reading<std::string> Read(const std::string& path, bool is_text);

  Strings avoided_;
  mutable std::mutex mutex_;
  std::condition_variable finished_;
  bool done_ = false;
  bool hung_ = false;
  // The file that is being read, or "" between reads.
  std::string path_;
  Clock::time_point read_start_;
  std::string hung_on_;
  std::pair<ino_t, mode_t> hung_file_;
};

}  // namespace mlstack::base
