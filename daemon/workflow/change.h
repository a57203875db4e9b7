#pragma once

#include <ctime>
#include <string>

#include "daemon/context.h"

namespace mlstack {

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
  std::time_t started = std::time(nullptr);

  // Publishes the plan, then fetches, links, checks and activates. After a failure the stack is as
  // it was. `task` is the one that resolved the plan's packages.
  Status Apply(v1::Plan plan, const worker::ResolveTask& task) const;
  // Ends a job that finds nothing to do.
  Status Unchanged(const std::string& why) const;

 private:
  Status Build(v1::Generation& generation) const;
};

// Puts the active generation into the job's result.
Status ReportActive(Context& context, const std::string& stack, Job& job);

}  // namespace mlstack
