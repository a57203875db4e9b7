// Reads the admin's catalog files with a timeout, so that a dead network mount cannot hang the
// daemon.
#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <string>

#include "common/base/text.h"
#include "daemon/base/timed_reader.h"

namespace mlstack::catalog {

// A snapshot of the site's catalog files and of the scripts that they name.
struct SiteTexts {
  struct File {
    // The file's inode, size and change time, or "" if it changed too recently for these to reveal
    // another edit.
    std::string stamp;
    StatusOr<std::shared_ptr<const std::string>> text;
  };

  bool HoldsTheSameAs(const SiteTexts& other) const;

  // The catalogs' paths, in merge order. A folder that cannot be listed is included, with its error
  // in `files`.
  Strings catalogs;
  std::map<std::string, File> files;
  // An error if access to a file hung. No file was read after that one.
  Status blocked;
};

// On a network mount whose server is gone, a stat or a read may never return. So all of them run on
// a thread that can be abandoned.
//
// Only one thread at a time may use a SiteFiles.
class SiteFiles {
 public:
  using Clock = std::chrono::steady_clock;

  explicit SiteFiles(Strings folders) : folders_(std::move(folders)) {}

  // A call to the kernel counts as blocked when it has lasted `patience`. Only the files that have
  // changed since `earlier` are read.
  SiteTexts Read(const Strings& scripts, const SiteTexts& earlier, Clock::duration patience);

 private:
  // A system call that has not returned.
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
