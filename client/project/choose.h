// Decides which stack, Python and PyTorch build a project gets. These are pure functions.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "common/base/text.h"
#include "mlstack/internal/sync_steps.pb.h"

namespace mlstack::project {

// One build of a stack that exists, or of a channel. It points into an offer that must outlive it.
struct Candidate {
  const v1::StackOffer* offer = nullptr;
  const v1::TorchBuild* build = nullptr;
  bool operator==(const Candidate&) const = default;
};

struct Wishes {
  // By whatever asks for it: a range that the Python must be in.
  std::map<std::string, std::string> pythons;
  // Series for which the project's dependencies have no solution.
  Strings failed_pythons;
  sync::Needs needs;
};

struct Choice {
  Candidate candidate;
  // Whether it meets every wish, so that no other channel can do better.
  bool is_exact = true;
};

// "3.12" for "3.12.4".
std::string SeriesOf(const std::string& python);
bool AllowsPython(const Wishes& wishes, const std::string& python);

// Returns the first candidate that meets the wishes. For a range of versions that none is in, it
// takes the nearest newer version, else the nearest older one. Returns nothing if no Python fits.
std::optional<Choice> Choose(std::vector<Candidate> candidates, const Wishes& wishes,
                             const std::string& torch_component);

// Returns a name such as "torch2.11-py3.12" that is not in `taken`. `labels` are added to it.
std::string NameForStack(const v1::TorchBuild& build, bool has_torch, const Strings& labels,
                         const Strings& taken);

}  // namespace mlstack::project
