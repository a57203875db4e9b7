// Keeps the output of a job's latest step, and explains the job's failure from it.
#pragma once

#include "client/rpc/daemon.h"
#include "common/base/text.h"

namespace mlstack::flows {

class JobOutput {
 public:
  void Take(const v1::JobEvent& event);
  // Returns the likely causes of the job's failure, as far as the output shows them.
  v1::Findings Explain(Daemon& daemon, const v1::JobResult& result) const;

 private:
  Strings lines_;
};

}  // namespace mlstack::flows
