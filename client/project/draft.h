// Builds the next version of a venv in a folder beside it, and swaps the two in one step. Until
// then the venv is untouched, so a failure, a kill or a power cut leaves it working.
#pragma once

#include <string>

#include "common/base/status.h"
#include "common/base/unique_fd.h"

namespace mlstack::project {

// Waits until no other `sync` works on the venv. Puts the venv back if a swap was cut short.
StatusOr<UniqueFd> LockVenv(const std::string& venv);

class VenvDraft {
 public:
  explicit VenvDraft(std::string venv);
  // Removes the draft, or after Swap the earlier venv.
  ~VenvDraft();
  VenvDraft(const VenvDraft&) = delete;
  VenvDraft& operator=(const VenvDraft&) = delete;

  const std::string& folder() const { return folder_; }
  // Fills the draft with the venv's files. Those of packages are hard links.
  Status CopyVenv() const;
  Status Swap() const;

 private:
  const std::string venv_;
  const std::string folder_;
};

}  // namespace mlstack::project
