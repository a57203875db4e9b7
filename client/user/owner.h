#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <vector>

#include "common/base/process.h"

// Root works on a user's files as that user, so that their links and their code can do nothing that
// they could not do themselves.

namespace mlstack {

struct Account {
  uid_t uid = 0;
  gid_t gid = 0;
  std::vector<gid_t> groups;
  // These are empty for an id without an account.
  std::string name;
  std::string home;
  std::string shell;
};

struct PathOwner {
  // Absent if it is all root's, or if the caller is not root.
  std::optional<Account> user;
  // Whether the path led to something, when the caller is root.
  bool missing = false;
};

// The user who decides what the path leads to: the one who can set the first link on it, else the
// owner of its last part that is not root's.
PathOwner OwnerOf(const std::string& path);
// That of the first path that has one. Empty paths are skipped.
std::optional<Account> FirstOwner(const Strings& paths);

// Runs `work` with that user's rights, and those of the programs that it starts, or as the caller
// if there is none. Other threads keep theirs. The daemon must not be first asked from inside.
Status RunAs(const std::optional<Account>& user, const std::function<Status()>& work);
// Whether this thread is inside such a call for a user.
bool ActsForAnother();

// `work` gives a Status or a StatusOr.
template <typename Work>
auto AsOwnerOf(const std::string& path, const Work& work) -> decltype(work()) {
  std::optional<decltype(work())> result;
  RETURN_IF_ERROR(RunAs(OwnerOf(path).user, [&] {
    result.emplace(work());
    return absl::OkStatus();
  }));
  return *std::move(result);
}

// Makes the whole process that user, for good, and drops root's private variables.
Status Become(const Account& user);

// Those that bear on ROCm, Python and mlstack. The rest may hold root's tokens.
Variables Shareable(Variables variables);

}  // namespace mlstack
