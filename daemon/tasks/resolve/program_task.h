// Fetches a program that is published as a wheel, such as uv, with neither pip nor Python.
#pragma once

#include "common/base/status.h"
#include "mlstack/internal/worker.pb.h"

namespace mlstack::tasks {

// Writes into the current folder.
Status RunProgramTask(const worker::ProgramTask& task);

}  // namespace mlstack::tasks
