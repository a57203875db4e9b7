// The folder that holds all that the daemon stores (`state_dir`), and the lock that keeps a second
// daemon out of it.
#pragma once

#include <string>

#include "common/base/files.h"
#include "common/base/unique_fd.h"

namespace mlstack::store {

class StateFolder {
 public:
  // Creates the folder and its subfolders, and locks it. A disk that is read-only or full is no
  // error here, since queries must work even then: see CheckJobsCanRun.
  static StatusOr<StateFolder> Claim(const std::string& path);

  // Returns a path without symbolic links, as shebangs and sandbox mounts need.
  const std::string& path() const { return path_; }
  std::string PathOf(string_view name) const { return JoinPath(path_, name); }
  // Holds workers' folders and whatever is being deleted. It is emptied at each start.
  std::string Temporary() const { return PathOf("tmp"); }
  std::string Downloads() const { return PathOf("downloads"); }

  // Fails while the folder is read-only, and until a restart if it could not be claimed.
  Status CheckJobsCanRun() const;
  // Whether a read-only or full disk explains the failure.
  bool Explains(const Status& failure) const;
  Status MakeSubfolders() const;
  // Removes the temporary files that an earlier daemon left.
  void ClearTemporary() const;

 private:
  std::string path_;
  UniqueFd lock_;
  // Why no job can run until the daemon is restarted.
  Status unclaimed_;
};

}  // namespace mlstack::store
