#pragma once

#include <memory>
#include <mutex>
#include <string>

#include "daemon/tasks/resolve/projects.h"

struct MHD_Daemon;

namespace mlstack::tasks {

// The only index that uv sees: a server on loopback, inside the resolving worker, that shows
// `Projects` and nothing else. uv has no way to bind a pattern of names to one index, to skip a
// download when a hash is missing, or to resolve a source package without running it. Here it
// cannot do otherwise, since every release appears as a wheel with metadata and no contents.
class Gateway {
 public:
  static StatusOr<std::unique_ptr<Gateway>> Start(Projects& projects);
  ~Gateway();
  Gateway(const Gateway&) = delete;
  Gateway& operator=(const Gateway&) = delete;

  // It holds a secret, which keeps other local users out.
  const std::string& index_url() const { return index_url_; }
  // The first request that failed for another reason than a missing project.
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
