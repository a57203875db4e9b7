#include "client/cli/job_view.h"

namespace mlstack::cli {
namespace {

class RemoveCommand final : public Command {
  const std::string& stack_ = StackOption();
  const JobOptions& job_ = JobFlags({.confirm = true, .verbose = true});
  const Strings& components_ = Positional("COMPONENT", "See `mlstack status`", Count::kOneOrMore,
                                          ArgumentKind::kInstalledComponent);

  StatusOr<int> Run(Daemon& daemon) override {
    auto request = ForStack<v1::RemoveRequest>(stack_);
    Assign(request.mutable_components(), components_);
    return RunJob(daemon, job_, request);
  }
};

}  // namespace

extern const CommandSpec kRemove = {
    .name = "remove",
    .summary = "Remove components, as a new generation of a stack",
    .details =
        R"(What only they needed goes too, and all else keeps its version. It needs no
network, and `mlstack rollback` undoes it.

Example:
  mlstack remove wandb)",
    .create = Create<RemoveCommand>};

}  // namespace mlstack::cli
