#include "client/cli/enter.h"

namespace mlstack::cli {

const Command kRun = {
    .name = "run",
    .summary = "Run a program in a stack",
    .details = R"(The program runs as you, with the stack's Python first on PATH and only the GPU
settings that this machine needs. It keeps its generation to the end, and its
exit status is passed on.

Examples:
  mlstack run -- python train.py
  mlstack run --stack old -- torchrun --nproc-per-node 2 train.py)",
    .options = kStack | kPassThrough,
    .arguments = {.name = "COMMAND", .help = "With its arguments", .least = 1, .most = kMany},
    .run = [](Daemon& daemon, const Invocation& invocation) -> StatusOr<int> {
      ASSIGN_OR_RETURN(const v1::Launch launch, FindLaunch(daemon, invocation));
      return Enter(launch, invocation.arguments);
    }};

}  // namespace mlstack::cli
