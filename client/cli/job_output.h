#pragma once

#include "client/rpc/daemon.h"
#include "common/base/text.h"

namespace mlstack::cli {

// What a job's latest step printed. What an earlier one did has not stopped it.
class JobOutput {
 public:
  void Take(const v1::JobEvent& event);
  // The causes of its failure, as far as the output shows them.
  v1::Findings Explain(Daemon& daemon, const v1::JobResult& result) const;

 private:
  Strings lines_;
};

}  // namespace mlstack::cli
