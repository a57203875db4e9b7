// Takes `mlstack sync` from a project's files through one question to a checked venv.
#pragma once

#include "client/cli/command.h"
#include "mlstack/internal/sync_steps.pb.h"

namespace mlstack::cli {

struct SyncOptions {
  JobOptions job;
  // The project's folder and venv, and what to read and leave out.
  sync::ReadStep read;
  // The stack, the channel and the targets.
  v1::GetProjectRulesRequest request;
  std::string python;
  bool as_is = false;
  // The venv keeps its generation and its other packages, and does not become the project's.
  bool adds_only = false;
};

// Returns the exit status. The venv's lease is taken through `owners_daemon`.
StatusOr<int> RunSync(Daemon& daemon, Daemon& owners_daemon, const SyncOptions& options);

}  // namespace mlstack::cli
