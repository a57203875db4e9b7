#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <string>

#include "common/base/text.h"
#include "daemon/base/timed_reader.h"

namespace mlstack::catalog {

// What the site's catalog files, and the scripts that they name, held at one moment.
struct SiteTexts {
  struct File {
    // It differs once the file may have changed. Empty if it cannot be relied on.
    std::string stamp;
    StatusOr<std::shared_ptr<const std::string>> text;
  };

  bool HoldsTheSameAs(const SiteTexts& other) const;

  // In the order in which they are merged. A folder that cannot be listed is among them.
  Strings catalogs;
  std::map<std::string, File> files;
  // Why one of them does not answer. No more were read after it.
  Status blocked;
};

// Reads those files without ever waiting long. On a network mount whose server is gone, a stat or
// a read may never return, so all of that is done on a thread that can be left behind.
//
// One thread at a time may use it.
class SiteFiles {
 public:
  using Clock = std::chrono::steady_clock;

  explicit SiteFiles(Strings folders) : folders_(std::move(folders)) {}

  // A call to the kernel counts as blocked when it has lasted `patience`. Only the files that have
  // changed since `earlier` are read.
  SiteTexts Read(const Strings& scripts, const SiteTexts& earlier, Clock::duration patience);

 private:
  // A call that has not returned.
  struct Stuck {
    std::shared_ptr<base::TimedReader> reader;
    Clock::time_point first_begun;
    Clock::time_point begun;
    Clock::time_point next_try;
  };

  const Strings folders_;
  std::map<std::string, Stuck> stuck_;
};

}  // namespace mlstack::catalog
