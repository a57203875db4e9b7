// A package index on loopback, inside the resolving worker. It is the only index that uv sees, and
// it serves `Projects` and nothing else.
#pragma once

#include <memory>
#include <mutex>
#include <string>

#include "daemon/tasks/resolve/projects.h"

struct MHD_Daemon;

namespace mlstack::tasks {

// uv cannot be told to bind a pattern of names to one index, to skip a download when a hash is
// missing, or to resolve a source package without running it. The gateway enforces all three: it
// shows every release as a wheel with metadata and no contents.
class Gateway {
 public:
  static StatusOr<std::unique_ptr<Gateway>> Start(Projects& projects);
  ~Gateway();
  Gateway(const Gateway&) = delete;
  Gateway& operator=(const Gateway&) = delete;

  // The URL contains a secret, which keeps other local users out.
  const std::string& index_url() const { return index_url_; }
  // Returns the first error of any request. A missing project is not an error.
  Status first_failure() const;

  struct Reply {
    unsigned int status = 404;
    std::string body;
  };
  Reply Answer(string_view path);

 private:
  explicit Gateway(Projects& projects) : projects_(projects) {}
  StatusOr<Reply> Serve(const std::string& name, string_view file);

  Projects& projects_;
  std::string secret_;
  std::string index_url_;
  MHD_Daemon* server_ = nullptr;
  mutable std::mutex mutex_;
  Status first_failure_;
};

}  // namespace mlstack::tasks
