#include "client/cli/enter.h"

namespace mlstack::cli {
namespace {

class RunCommand final : public Command {
  const std::string& stack_ = StackOption();
  const Strings& command_ = Positional("COMMAND", "With its arguments", Count::kOneOrMore,
                                       ArgumentKind::kPath, Passthrough::kFromFirstArgument);

  StatusOr<int> Run(Daemon& daemon) override {
    ASSIGN_OR_RETURN(const Place place, FindPlace(daemon, stack_));
    return Enter(place.launch, command_, place.venv);
  }
};

}  // namespace

extern const CommandSpec kRun = {
    .name = "run",
    .summary = "Run a program in a stack, or in this project's venv",
    .details = R"(The program runs as you, with the stack's Python first on PATH and only the GPU
settings that this machine needs. It keeps its generation to the end, and its
exit status is passed on. In or below a folder that `mlstack sync` has set up,
it runs in that project's venv, unless you give --stack.

Examples:
  mlstack run -- python train.py
  mlstack run --stack old -- torchrun --nproc-per-node 2 train.py)",
    .create = Create<RunCommand>};

}  // namespace mlstack::cli
