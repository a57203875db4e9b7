// Runs the planner, the Python program in planner/ that reads a project's files and drives uv.
#pragma once

#include <functional>
#include <memory>

#include "common/base/process.h"
#include "mlstack/internal/sync_steps.pb.h"

namespace mlstack::project {

class Planner {
 public:
  using OnLog = std::function<void(const std::string&)>;

  // Uses the first of `pythons` that is recent enough, and that the caller may run.
  static StatusOr<std::unique_ptr<Planner>> Start(const Strings& pythons, OnLog on_log);
  ~Planner();
  Planner(const Planner&) = delete;
  Planner& operator=(const Planner&) = delete;

  // Returns the planner's error as the status.
  StatusOr<sync::Reply> Ask(const sync::Step& step);

 private:
  Planner(pid_t pid, UniqueFd socket, OnLog on_log)
      : pid_(pid), socket_(std::move(socket)), on_log_(std::move(on_log)) {}
  StatusOr<std::string> ReadLine();

  pid_t pid_;
  UniqueFd socket_;
  OnLog on_log_;
  std::string unread_;
};

}  // namespace mlstack::project
