// Carries out a project's plan: installs its packages in a draft of the venv, checks the draft, and
// swaps it in.
#pragma once

#include <chrono>

#include "client/project/planner.h"
#include "client/rpc/daemon.h"

namespace mlstack::project {

// Adds the time that has passed since the last call to the result's phases.
class PhaseClock {
 public:
  explicit PhaseClock(v1::SyncResult& result) : result_(result) {}
  void End(const char* phase);

 private:
  v1::SyncResult& result_;
  std::chrono::steady_clock::time_point last_ = std::chrono::steady_clock::now();
};

struct VenvBuild {
  std::string venv;
  const v1::Launch& launch;
  const v1::ProjectFacts& facts;
  const sync::Reply& plan;
  // The packages to take as they are.
  Strings unchecked;
  // Whether the venv's present files are kept.
  bool keeps_venv = false;
  // The record to complete and store. Absent if packages are only added to another kind of venv.
  std::optional<sync::ProjectRecord> record;
};

// Adds the checks' results, the notices and the true versions to `result`.
Status BuildVenv(Daemon& daemon, Planner& planner, const VenvBuild& build, PhaseClock& clock,
                 v1::SyncResult& result);

}  // namespace mlstack::project
