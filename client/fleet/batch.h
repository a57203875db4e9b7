// Runs many commands in parallel, each with a time limit, and collects their output.
#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <vector>

#include "common/base/text.h"

namespace mlstack::fleet {

inline constexpr size_t kLargestReply = size_t{8} << 20U;

struct Outcome {
  // The exit status, or an error if the command could not start, took too long or printed too much.
  StatusOr<int> status;
  std::string output;
  // The end of the command's standard error.
  std::string errors;
};

// Runs the commands, up to `at_once` at a time and each for up to `patience`. `on_end` gets each
// one's index and outcome.
void RunBatch(const std::vector<Strings>& commands, size_t at_once, std::chrono::seconds patience,
              const std::function<void(size_t, const Outcome&)>& on_end);

}  // namespace mlstack::fleet
