#include "client/fleet/batch.h"

#include <poll.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <list>

#include "common/base/process.h"

namespace mlstack::fleet {
namespace {

using BatchClock = std::chrono::steady_clock;

class Child {
 public:
  Child(size_t index, const Strings& argv, std::chrono::seconds patience)
      : index_(index), patience_(patience), deadline_(BatchClock::now() + patience) {
    if (const Status started = Start(argv); !started.ok()) result_ = started;
  }

  size_t index() const { return index_; }
  void AddTo(std::vector<pollfd>& polled) const {
    for (const UniqueFd& pipe : pipes_) polled.push_back({.fd = pipe.get(), .events = POLLIN});
  }

  // Returns the outcome once the process has exited. It does not wait for the pipes to close, since
  // a shared connection that ssh leaves behind may hold them open.
  std::optional<Outcome> Advance() {
    int wait_status = 0;
    if (!result_ && ::waitpid(pid_, &wait_status, WNOHANG) == pid_) {
      result_ = ShellStatus(wait_status);
    }
    Drain(pipes_[0], outcome_.output);
    Drain(pipes_[1], outcome_.errors);
    constexpr size_t kErrorsKept = 2000;
    outcome_.errors.erase(0,
                          outcome_.errors.size() - std::min(outcome_.errors.size(), kErrorsKept));
    if (!result_ && outcome_.output.size() > kLargestReply) {
      Kill(Failure(StrCat("its reply is larger than ", FormatBytes(kLargestReply))));
    } else if (!result_ && BatchClock::now() >= deadline_) {
      Kill(Failure(Reason::kTimedOut, StrCat("no answer within ", patience_.count(), " s")));
    }
    if (!result_) return std::nullopt;
    outcome_.status = *result_;
    return std::move(outcome_);
  }

  // Whether the process has exited, or has closed its output and so is about to exit.
  bool ending() const { return !pipes_[0] || result_; }

 private:
  Status Start(const Strings& argv) {
    ASSIGN_OR_RETURN(Pipe output, MakePipe());
    ASSIGN_OR_RETURN(Pipe errors, MakePipe());
    ASSIGN_OR_RETURN(pid_, Spawn({.argv = argv,
                                  .environment = CurrentVariables(),
                                  .descriptors = {-1, output.write.get(), errors.write.get()}}));
    pipes_ = {std::move(output.read), std::move(errors.read)};
    return absl::OkStatus();
  }

  static void Drain(UniqueFd& pipe, std::string& text) {
    std::array<char, 65536> buffer;  // NOLINT(*-member-init): read() fills it.
    pollfd ready{.fd = pipe.get(), .events = POLLIN};
    while (pipe && text.size() <= kLargestReply && ::poll(&ready, 1, 0) > 0) {
      const ssize_t count = ::read(pipe.get(), buffer.data(), buffer.size());
      if (count <= 0) return pipe.reset();
      text.append(buffer.data(), count);
    }
  }

  void Kill(Status why) {
    ::kill(pid_, SIGKILL);
    Wait(pid_);
    result_ = std::move(why);
  }

  const size_t index_;
  const std::chrono::seconds patience_;
  const BatchClock::time_point deadline_;
  pid_t pid_ = 0;
  std::array<UniqueFd, 2> pipes_;
  std::optional<StatusOr<int>> result_;
  Outcome outcome_;
};

}  // namespace

void RunBatch(const std::vector<Strings>& commands, size_t at_once, std::chrono::seconds patience,
              const std::function<void(size_t, const Outcome&)>& on_end) {
  std::list<Child> running;
  for (size_t next = 0; next < commands.size() || !running.empty();) {
    for (; next < commands.size() && running.size() < at_once; ++next) {
      running.emplace_back(next, commands[next], patience);
    }
    std::vector<pollfd> polled;
    for (const Child& child : running) child.AddTo(polled);
    ::poll(polled.data(), polled.size(), std::ranges::any_of(running, &Child::ending) ? 2 : 100);
    running.remove_if([&](Child& child) {
      const auto outcome = child.Advance();
      if (outcome) on_end(child.index(), *outcome);
      return outcome.has_value();
    });
  }
}

}  // namespace mlstack::fleet
