#pragma once

#include <ctime>
#include <string>
#include <vector>

#include "daemon/service/wiring.h"

namespace mlstack {

class SpeedGate;

// The part of the path that every change to a stack shares: from a plan with its packages to an
// active generation.
struct Change {
  Context& context;
  Job& job;
  const Catalog& catalog;
  // The active generation, or an empty one.
  const v1::Generation& previous;
  bool dry_run = false;
  // The digest of the plan that the user agreed to, or "".
  std::string agreed_digest;
  // The folder with a bundle's wheels, or "".
  std::string bundle;
  // Without a digest, the plan is not applied but handed back for the user to agree to.
  bool needs_consent = false;
  // A rollback should skip `previous`.
  bool supersedes = false;
  // Checks that need not be run again if their inputs are the same. New results are added.
  std::vector<v1::CheckResult>* known_checks = nullptr;
  // Null unless a slower generation is to be refused.
  SpeedGate* speed_gate = nullptr;
  std::time_t started = std::time(nullptr);

  // Propose, and then Build unless it is a dry run. `task` is the one that resolved the packages.
  Status Apply(v1::Plan plan, const worker::ResolveTask& task) const;
  // Completes and publishes the plan, and refuses one that was not agreed to or cannot fit.
  Status Propose(v1::Plan& plan) const;
  // Fetches, links, checks and activates. After a failure, or a `trial`, the stack is as it was.
  Status Build(const v1::Plan& plan, const worker::ResolveTask& task, bool trial = false) const;
  // Ends a job that finds nothing to do.
  Status Unchanged(const std::string& why) const;

 private:
  Status LinkAndCheck(v1::Generation& generation) const;
};

// Puts the active generation into the job's result.
Status ReportActive(Context& context, const std::string& stack, Job& job);
// Takes the outcome of activating generation `id`, and makes the job's result agree with the disk:
// the flush after the rename can fail with the generation active.
Status ReportSwitch(Context& context, uint32_t id, const Status& outcome, Job& job);

}  // namespace mlstack
