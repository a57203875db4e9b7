#include "common/base/process.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/match.h>
#include <absl/strings/str_split.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdlib>

#include "common/base/files.h"

namespace mlstack {
namespace {

// The null-terminated array that exec takes.
class CStrings {
 public:
  explicit CStrings(Strings strings) : strings_(std::move(strings)) {
    for (std::string& text : strings_) pointers_.push_back(text.data());
    pointers_.push_back(nullptr);
  }
  char** get() { return pointers_.data(); }

 private:
  Strings strings_;
  std::vector<char*> pointers_;
};

Strings Assignments(const Variables& variables) {
  Strings assignments;
  for (const auto& [name, value] : variables) assignments.push_back(StrCat(name, "=", value));
  return assignments;
}

}  // namespace

Variables CurrentVariables() {
  Variables variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::pair<std::string, std::string> parts =
        absl::StrSplit(*entry, absl::MaxSplits('=', 1));
    variables.insert(parts);
  }
  return variables;
}

std::optional<std::string> GetVariable(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

StatusOr<pid_t> Spawn(const Command& command) {
  posix_spawn_file_actions_t actions;
  posix_spawnattr_t attributes;
  posix_spawn_file_actions_init(&actions);
  posix_spawnattr_init(&attributes);
  const absl::Cleanup destroy = [&] {
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
  };

  // Copies above the target range keep one dup2 from overwriting the source of the next.
  const int count = static_cast<int>(command.descriptors.size());
  std::vector<UniqueFd> copies;
  for (int target = 0; target < count; ++target) {
    const int source = command.descriptors[target];
    if (source < 0) {
      posix_spawn_file_actions_addopen(&actions, target, "/dev/null", O_RDWR, 0);
      continue;
    }
    const UniqueFd& copy = copies.emplace_back(::fcntl(source, F_DUPFD_CLOEXEC, count));
    if (!copy) return ErrnoError("cannot pass a descriptor to ", command.argv[0]);
    posix_spawn_file_actions_adddup2(&actions, copy.get(), target);
  }
  if (const int error = posix_spawn_file_actions_addclosefrom_np(&actions, count))
    return SystemError(error, StrCat("cannot run ", command.argv[0]));

  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes,
                           static_cast<short>(POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
                                              (command.new_session ? POSIX_SPAWN_SETSID : 0)));

  pid_t pid = 0;
  const int error =
      posix_spawn(&pid, command.argv[0].c_str(), &actions, &attributes,
                  CStrings(command.argv).get(), CStrings(Assignments(command.environment)).get());
  if (error != 0) return SystemError(error, StrCat("cannot run ", command.argv[0]));
  return pid;
}

int Exec(const Strings& argv, const Variables& environment) {
  CStrings arguments(argv);
  CStrings assignments(Assignments(environment));
  // execvp searches this process's PATH, so the new environment is put in place first.
  char** const before = std::exchange(environ, assignments.get());
  ::execvp(argv[0].c_str(), arguments.get());
  environ = before;
  return errno;
}

Status CheckNotKilled(string_view what, int status) {
  if (status != 128 + SIGKILL) return absl::OkStatus();
  return Failure(Reason::kKilled, StrCat(what, " was killed"),
                 "if the machine ran out of memory, free some; then try again");
}

int ShellStatus(int wait_status) {
  return WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) : 128 + WTERMSIG(wait_status);
}

int Wait(pid_t pid) {
  int status = 0;
  while (::waitpid(pid, &status, 0) < 0) {
    if (errno != EINTR) return 127;
  }
  return ShellStatus(status);
}

StatusOr<Finished> RunAndCapture(Command command) {
  ASSIGN_OR_RETURN(Pipe pipe, MakePipe());
  command.descriptors[1] = command.descriptors[2] = pipe.write.get();
  ASSIGN_OR_RETURN(const pid_t pid, Spawn(command));
  pipe.write.reset();
  auto output = ReadAll(pipe.read.get(), StrCat("the output of ", command.argv[0]));
  pipe.read.reset();
  const int status = Wait(pid);
  if (!output.ok()) return output.status();
  return Finished{.status = status, .output = *std::move(output)};
}

StatusOr<Pipe> MakePipe() {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) return ErrnoError("cannot make a pipe");
  return Pipe{.read = UniqueFd(ends[0]), .write = UniqueFd(ends[1])};
}

StatusOr<UniqueFd> MemoryFile(string_view contents) {
  UniqueFd fd(::memfd_create("mlstack", MFD_CLOEXEC));
  if (!fd) return ErrnoError("cannot make a file in memory");
  RETURN_IF_ERROR(WriteAll(fd.get(), contents, "a file in memory"));
  ::lseek(fd.get(), 0, SEEK_SET);
  return fd;
}

std::optional<ProcessFacts> ReadProcessFacts(pid_t pid) {
  const auto stat = ReadValue(StrCat("/proc/", pid, "/stat"));
  if (!stat) return std::nullopt;
  // The process chooses its own name, which may hold spaces and parentheses.
  const Strings fields = absl::StrSplit(stat->substr(stat->rfind(')') + 1), ' ', absl::SkipEmpty());
  if (fields.size() < 20) return std::nullopt;
  const auto parent = ParseUnsigned(fields[1]);
  const auto start_time = ParseUnsigned(fields[19]);
  if (!parent || !start_time) return std::nullopt;
  return ProcessFacts{.parent = static_cast<pid_t>(*parent), .start_time = *start_time};
}

}  // namespace mlstack
