#include "client/cli/job_view.h"

namespace mlstack::cli {
namespace {

class RollbackCommand final : public Command {
  const std::string& stack_ = StackOption();
  // A rollback never asks, but it accepts --yes as the other changes do.
  const bool& yes_ = Flag("-y,--yes", "Do not ask");
  const JobOptions& job_ = JobFlags({});
  const Strings& generation_ = Positional("GENERATION", "See `mlstack history`", Count::kOptional,
                                          ArgumentKind::kGeneration);

  StatusOr<int> Run(Daemon& daemon) override {
    auto request = ForStack<v1::RollbackRequest>(stack_);
    for (const std::string& word : generation_) {
      ASSIGN_OR_RETURN(const uint32_t number, GenerationNumber(word));
      request.set_generation(number);
    }
    return RunJob(daemon, job_, request);
  }
};

}  // namespace

extern const CommandSpec kRollback = {
    .name = "rollback",
    .summary = "Make an earlier generation active again",
    .details = R"(Without a number it goes to the generation that the active one was built from.
It needs no network and never asks. Programs that are running keep their
generation.

Examples:
  mlstack rollback
  mlstack rollback 3    # any generation in `mlstack history`, a later one too)",
    .create = Create<RollbackCommand>};

}  // namespace mlstack::cli
