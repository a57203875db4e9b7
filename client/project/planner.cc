#include "client/project/planner.h"

#include <google/protobuf/util/json_util.h>
#include <re2/re2.h>
#include <sys/socket.h>

#include <array>

#include "common/base/files.h"
#include "common/base/include_file.h"
#include "common/base/json.h"

MLSTACK_INCLUDE_FILE(mlstack_planner_archive, MLSTACK_PLANNER_PATH);

namespace mlstack::project {
namespace {

bool CanRunPlanner(const std::string& python) {
  static const RE2 kTooOld(R"(python(2.*|3\.[0-8]))");
  return ::access(python.c_str(), X_OK) == 0 &&
         !RE2::FullMatch(BaseName(RealPath(python).value_or("")), kTooOld);
}

Status PlannerDied() {
  return Failure(Reason::kInternal, "the planner of `mlstack sync` stopped unexpectedly",
                 "if memory did not run out, report the lines above");
}

}  // namespace

StatusOr<std::unique_ptr<Planner>> Planner::Start(const Strings& pythons, OnLog on_log) {
  const auto python = std::ranges::find_if(pythons, CanRunPlanner);
  if (python == pythons.end()) {
    return Failure(Reason::kUnavailable, "this machine has no Python 3.9 or later that you may run",
                   "install one, or run `mlstack install pytorch`, which brings one");
  }
  const char* const start = &mlstack_planner_archive[0];
  ASSIGN_OR_RETURN(
      const UniqueFd archive,
      MemoryFile({start, static_cast<size_t>(&mlstack_planner_archive_end[0] - start)}));
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    return ErrnoError("cannot start the planner");
  UniqueFd own(ends[0]);
  const UniqueFd other(ends[1]);
  ASSIGN_OR_RETURN(
      const pid_t pid,
      Spawn({.argv = {*python, "-I", "-S", "-B", "-X", "utf8", "/proc/self/fd/3"},
             .environment = CurrentVariables(),
             .descriptors = {other.get(), other.get(), STDERR_FILENO, archive.get()}}));
  return std::unique_ptr<Planner>(new Planner(pid, std::move(own), std::move(on_log)));
}

Planner::~Planner() {
  ::shutdown(socket_.get(), SHUT_WR);
  Wait(pid_);
}

StatusOr<std::string> Planner::ReadLine() {
  size_t end = 0;
  while ((end = unread_.find('\n')) == std::string::npos) {
    std::array<char, 65536> buffer{};
    const ssize_t count = ::read(socket_.get(), buffer.data(), buffer.size());
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return PlannerDied();
    unread_.append(buffer.data(), count);
  }
  std::string line = unread_.substr(0, end);
  unread_.erase(0, end + 1);
  return line;
}

StatusOr<sync::Reply> Planner::Ask(const sync::Step& step) {
  const std::string request = ToJsonLine(step) + "\n";
  // A blocking socket takes all of it, unless its other end is gone.
  if (::send(socket_.get(), request.data(), request.size(), MSG_NOSIGNAL) != std::ssize(request))
    return PlannerDied();
  while (true) {
    ASSIGN_OR_RETURN(const std::string line, ReadLine());
    sync::Reply reply;
    if (!google::protobuf::util::JsonStringToMessage(line, &reply).ok()) return PlannerDied();
    if (reply.has_error()) return FromProto(reply.error());
    if (!reply.has_log()) return reply;
    on_log_(reply.log());
  }
}

}  // namespace mlstack::project
