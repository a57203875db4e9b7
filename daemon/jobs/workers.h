// A worker is an unprivileged, sandboxed process. The daemon starts one for all that uses the
// network, parses downloaded files or runs downloaded code.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <mutex>
#include <string>

#include "common/base/process.h"
#include "daemon/base/worker_events.h"
#include "daemon/jobs/sandbox/sandbox.h"
#include "mlstack/internal/config.pb.h"

namespace mlstack::jobs {

// A folder that belongs to the workers' user, and is removed with this object.
class Scratch {
 public:
  explicit Scratch(std::string path) : path_(std::move(path)) {}
  Scratch(Scratch&& other) noexcept : path_(std::exchange(other.path_, "")) {}
  ~Scratch();

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

struct WorkerSpec {
  // For messages: "the check of pytorch".
  std::string what;
  std::string scratch;
  Strings readable;
  Strings writable;
  bool network = false;
  bool gpus = false;
  // A command without a network counts as downloaded code, unless it says so here.
  bool runs_only_system_code = false;
  // Variables to add to a clean environment.
  Variables environment;
  std::chrono::seconds deadline = std::chrono::minutes(10);
};

// Connects a worker to the job that it belongs to.
struct Observer {
  std::function<bool()> cancelled = [] { return false; };
  std::function<void(const std::string&)> log = [](const std::string&) {};
  // Called for a worker that survived being killed, with a pipe that closes when it finally dies.
  std::function<void(UniqueFd)> left_behind = [](UniqueFd) {};
};

struct WorkerExit {
  int status = 0;
  // The worker's last lines of output.
  Strings tail;
};

// Starts workers, confined in the best way that the machine allows. Any thread may use this class.
class Workers {
 public:
  // `scratch_root` holds the workers' folders.
  static StatusOr<std::unique_ptr<Workers>> Create(const Config& config,
                                                   const std::string& scratch_root);

  // Whether workers get their own mounts, and so can be given paths that their user cannot reach.
  bool sandboxed() const { return Known().method == Method::kNamespaces; }
  // Returns "sandboxed", "confined" or "unsandboxed", for `mlstack status`.
  std::string Mode() const;
  // Returns what a plan must say about how its builds and checks will be confined, or "". Fails if
  // they may not run.
  StatusOr<std::string> CaveatForPlan() const;
  const std::string& user() const { return user_; }
  // What the admin should know about how workers run.
  Strings warnings() const;
  const Variables& network() const { return network_; }

  // Returns why a check could not open the GPUs' device nodes, or "".
  std::string GpuObstacle() const;

  StatusOr<Scratch> NewScratch();
  // Creates an empty folder that workers can read and only the daemon can write.
  StatusOr<Scratch> NewInputFolder();
  // Creates a folder that only workers can use.
  Status MakeWorkerDir(const std::string& path) const;

  // Both return once every process of the worker is dead, or fail when its deadline passes or its
  // job is cancelled.
  StatusOr<WorkerExit> RunCommand(const WorkerSpec& spec, const Strings& command,
                                  const Observer& observer) const;
  Status RunTask(const WorkerSpec& spec, const worker::Task& task, const Observer& observer,
                 const base::Emit& on_event) const;

 private:
  // Ordered from best to worst.
  enum class Method : uint8_t { kNamespaces, kLandlock, kNone };
  struct Sandboxing {
    Method method = Method::kNone;
    std::string bwrap;
    // Why the better methods fail.
    std::string obstacle;
    std::optional<std::chrono::steady_clock::time_point> tried;
  };

  Workers() = default;
  Status ChooseUser(const std::string& name);
  Sandboxing Known() const;
  // Returns the method to use. Unless that is the best one, first tries all methods again if the
  // last trial is older than `age`.
  Sandboxing Current(std::chrono::seconds age) const;
  Sandboxing TryMethods() const;
  Status CheckAllowed(const Sandboxing& sandboxing) const;
  // Returns the supervisor's command line, and its serialized supervisor::Order.
  std::pair<Strings, std::string> Prepare(const Sandboxing& sandboxing, const WorkerSpec& spec,
                                          const Strings& command) const;
  StatusOr<WorkerExit> RunBy(const Sandboxing& sandboxing, const WorkerSpec& spec,
                             const Strings& command, int input, const Observer& observer,
                             const base::Emit* on_event) const;
  StatusOr<WorkerExit> Run(const WorkerSpec& spec, const Strings& command, int input,
                           const Observer& observer, const base::Emit* on_event) const;

  std::string scratch_root_;
  std::string sysroot_;
  Variables network_;
  // The daemon's own executable, which stays runnable after an upgrade has replaced its file.
  UniqueFd self_;
  std::string user_;
  uid_t uid_ = 0;
  gid_t gid_ = 0;
  Strings warnings_;
  bool must_confine_ = false;
  // A trial holds `trial_mutex_` but not `sandboxing_mutex_`, so that `status` never waits for it.
  mutable std::mutex trial_mutex_;
  mutable std::mutex sandboxing_mutex_;
  mutable Sandboxing sandboxing_;
  std::atomic<uint64_t> next_scratch_ = 0;
};

// Returns the error "`what` failed with status N", with the worker's last lines. Its reason is
// `reason`, unless the worker was killed or the disk was full.
Status WorkerFailure(const std::string& what, const WorkerExit& exit, string_view hint,
                     Reason reason = Reason::kFailed);

}  // namespace mlstack::jobs
