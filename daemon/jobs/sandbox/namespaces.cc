#include "daemon/jobs/sandbox/namespaces.h"

#include <fcntl.h>
#include <poll.h>
#include <re2/re2.h>
#include <sched.h>
#include <sys/stat.h>

#include <array>
#include <csignal>

#include "common/base/files.h"
#include "common/base/process.h"

namespace mlstack::jobs {
namespace {

bool IsOwnNamespace(const UniqueFd& file, const char* name) {
  struct stat theirs{};
  struct stat own{};
  return ::fstat(file.get(), &theirs) == 0 &&
         ::stat(StrCat("/proc/self/ns/", name).c_str(), &own) == 0 && own.st_ino == theirs.st_ino;
}

}  // namespace

Status Namespaces::Make(Strings bubblewrap, int interrupt) {
  ASSIGN_OR_RETURN(Pipe hold, MakePipe());
  ASSIGN_OR_RETURN(Pipe ready, MakePipe());
  ASSIGN_OR_RETURN(const UniqueFd facts, MemoryFile(""));
  bubblewrap.insert(bubblewrap.begin() + 1, {"--info-fd", "3"});
  bubblewrap.insert(bubblewrap.end(), {"/bin/sh", "-c", "echo; read -r _"});
  ASSIGN_OR_RETURN(
      bubblewrap_,
      Spawn({.argv = bubblewrap,
             .environment = {{"PATH", kSystemPath}},
             .descriptors = {hold.read.get(), ready.write.get(), STDERR_FILENO, facts.get()},
             .new_session = true}));
  hold_ = std::move(hold.write);
  ready.write.reset();

  // Once the shell prints its line, every mount is in place.
  std::array<pollfd, 2> waiting = {pollfd{.fd = ready.read.get(), .events = POLLIN},
                                   pollfd{.fd = interrupt, .events = POLLIN}};
  while (::poll(waiting.data(), waiting.size(), -1) < 0 && errno == EINTR) {
  }
  ::lseek(facts.get(), 0, SEEK_SET);
  pid_t first = 0;
  if ((waiting[0].revents & POLLIN) == 0 ||
      !RE2::PartialMatch(ReadAll(facts.get(), "").value_or(""), R"("child-pid": *(\d+))", &first))
    return Failure("bubblewrap made no sandbox");

  for (const auto& [name, kind] : {std::pair{"pid", CLONE_NEWPID},
                                   {"ipc", CLONE_NEWIPC},
                                   {"uts", CLONE_NEWUTS},
                                   {"net", CLONE_NEWNET},
                                   {"cgroup", CLONE_NEWCGROUP},
                                   {"mnt", CLONE_NEWNS}}) {
    auto file = Open(StrCat("/proc/", first, "/ns/", name), O_RDONLY);
    const bool optional =
        kind == CLONE_NEWCGROUP || (kind == CLONE_NEWNET && !Contains(bubblewrap, "--unshare-net"));
    if (optional && (!file.ok() || IsOwnNamespace(*file, name))) continue;
    RETURN_IF_ERROR(file.status());
    if (IsOwnNamespace(*file, name))
      return Failure(StrCat("the sandbox has no ", name, " namespace"));
    if (kind != CLONE_NEWPID) {
      others_.emplace_back(*std::move(file), kind);
    } else if (::setns(file->get(), kind) != 0) {
      return ErrnoError("cannot enter the sandbox");
    }
  }
  return absl::OkStatus();
}

Status Namespaces::Join() const {
  for (const auto& [file, kind] : others_) {
    if (::setns(file.get(), kind) != 0) return ErrnoError("cannot enter the sandbox");
  }
  return absl::OkStatus();
}

void Namespaces::Kill() const {
  if (bubblewrap_ > 0) ::kill(-bubblewrap_, SIGKILL);
}

}  // namespace mlstack::jobs
