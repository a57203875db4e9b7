#pragma once

#include <string>

#include "daemon/jobs/job.h"
#include "daemon/jobs/workers.h"

namespace mlstack {

// A text of up to 1 MiB, fetched by a worker.
StatusOr<std::string> FetchText(Workers& workers, const std::string& url, Job& job);

}  // namespace mlstack
