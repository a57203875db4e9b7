// Starts and waits for child processes, and reads environment variables and /proc.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/base/unique_fd.h"

namespace mlstack {

using Variables = std::map<std::string, std::string>;

inline constexpr char kSystemPath[] =
    "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

Variables CurrentVariables();
// Returns nothing if the variable is unset or empty.
std::optional<std::string> GetVariable(const char* name);

struct Command {
  // argv[0] is the program's path. PATH is not searched.
  Strings argv;
  Variables environment;
  // What the child gets as descriptors 0, 1, 2 and so on; -1 is /dev/null. It gets no others.
  std::vector<int> descriptors = {-1, -1, -1};
  bool new_session = false;
};

// The child starts with default signal handling and no signal blocked.
StatusOr<pid_t> Spawn(const Command& command);
// Replaces this process, searching the PATH of `environment`. Returns errno.
int Exec(const Strings& argv, const Variables& environment);
// Waits for the child and returns its exit status as a shell would: 128 plus the signal if it was
// killed.
int Wait(pid_t pid);
int ShellStatus(int wait_status);
// Fails with kKilled if the shell status means SIGKILL. Such an exit does not show that the work
// was at fault.
Status CheckNotKilled(string_view what, int status);

struct Finished {
  int status = 0;
  std::string output;
};
// Runs a trusted, short command and gathers its standard output and error together.
StatusOr<Finished> RunAndCapture(Command command);

struct Pipe {
  UniqueFd read;
  UniqueFd write;
};
StatusOr<Pipe> MakePipe();
// A file in memory that holds `contents`, positioned at its start.
StatusOr<UniqueFd> MemoryFile(string_view contents);

struct ProcessFacts {
  pid_t parent = 0;
  // In clock ticks since boot. The pid and this time identify a process even if the pid is reused.
  uint64_t start_time = 0;
};
std::optional<ProcessFacts> ReadProcessFacts(pid_t pid);

}  // namespace mlstack
