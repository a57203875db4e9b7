// Lets root work on a user's files as that user, so that the user's links and code gain none of
// root's rights.
#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <vector>

#include "common/base/process.h"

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
  // Absent if root owns the whole path, or if the caller is not root.
  std::optional<Account> user;
  // Whether the path leads to nothing. It is set only when the caller is root.
  bool missing = false;
};

// Returns the user who controls where the path leads. That is whoever can change the first link on
// the path, or else the owner of its last part that root does not own.
PathOwner OwnerOf(const std::string& path);
// Returns the owner of the first path that a user controls. Empty paths are skipped.
std::optional<Account> FirstOwner(const Strings& paths);

// Runs `work`, and the programs that it starts, with the user's rights, or with the caller's if
// there is no user. Other threads keep their rights. `work` must not make the first connection to
// the daemon.
Status RunAs(const std::optional<Account>& user, const std::function<Status()>& work);
// Whether this thread is inside RunAs for a user.
bool ActsForAnother();

// Runs `work` as the owner of `path`. `work` returns a Status or a StatusOr.
template <typename Work>
auto AsOwnerOf(const std::string& path, const Work& work) -> decltype(work()) {
  std::optional<decltype(work())> result;
  RETURN_IF_ERROR(RunAs(OwnerOf(path).user, [&] {
    result.emplace(work());
    return absl::OkStatus();
  }));
  return *std::move(result);
}

// Makes the whole process that user, for good, with these variables alone.
Status Become(const Account& user, Variables kept);

// Drops the variables that are named like a token or a password, or that hold a URL with a login.
Variables WithoutSecrets(Variables variables);

// Keeps only the variables that concern ROCm, Python, mlstack and the network. The rest may hold
// root's tokens.
Variables Shareable(Variables variables);

}  // namespace mlstack
