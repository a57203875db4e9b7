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
// Unset or empty is absent.
std::optional<std::string> GetVariable(const char* name);

struct Command {
  // The first is the path of the program.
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
// The exit status as a shell gives it: 128 plus the signal for a killed process.
int Wait(pid_t pid);
int ShellStatus(int wait_status);
// Fails as kKilled if that status is SIGKILL's, which says nothing of the work that was being done.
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
  // In clock ticks since boot. With the pid it names one process for good.
  uint64_t start_time = 0;
};
std::optional<ProcessFacts> ReadProcessFacts(pid_t pid);

}  // namespace mlstack
