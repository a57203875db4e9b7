#include "client/user/owner.h"

#include <absl/strings/match.h>
#include <absl/strings/str_split.h>
#include <grp.h>
#include <pwd.h>
#include <re2/re2.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <array>
#include <filesystem>
#include <sstream>
#include <thread>

#include "common/base/files.h"

namespace mlstack {
namespace {

constexpr int kMostLinksFollowed = 40;
constexpr gid_t kNoGroup = 65534;

thread_local bool acts_for_another = false;

// In a user namespace, the files of the host's root show an id that nobody can take.
bool IsMapped(uid_t uid) {
  std::istringstream ranges(ReadValue("/proc/self/uid_map").value_or("0 0 4294967295"));
  for (uint64_t first = 0, outside = 0, count = 0; ranges >> first >> outside >> count;) {
    if (uid >= first && uid - first < count) return true;
  }
  return false;
}

Account AccountOf(const struct stat& file) {
  Account account{.uid = file.st_uid, .gid = file.st_gid != 0 ? file.st_gid : kNoGroup};
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 16384> text{};
  if (::getpwuid_r(account.uid, &entry, text.data(), text.size(), &found) != 0 || found == nullptr)
    return account;
  int count = NGROUPS_MAX;
  account.groups.resize(count);
  const bool listed =
      ::getgrouplist(entry.pw_name, entry.pw_gid, account.groups.data(), &count) >= 0;
  account.groups.resize(listed ? count : 0);
  account.gid = entry.pw_gid;
  account.name = entry.pw_name;
  account.home = entry.pw_dir;
  account.shell = entry.pw_shell;
  return account;
}

Status CannotBecome(const Account& user) {
  return WithHint(
      ErrnoError("these files are those of user ", user.uid, ", and root cannot act as that user"),
      "run the command as that user");
}

}  // namespace

PathOwner OwnerOf(const std::string& path) {
  if (::geteuid() != 0 || path.empty()) return {};
  Strings parts;
  const auto push = [&](const std::string& more) {
    const Strings names = absl::StrSplit(more, '/', absl::SkipEmpty());
    parts.insert(parts.end(), names.rbegin(), names.rend());
  };
  std::error_code ignored;
  push(std::filesystem::absolute(path, ignored));
  PathOwner result;
  std::optional<struct stat> owned;
  std::string folder = "/";
  for (int links = 0; !parts.empty();) {
    const std::string next = JoinPath(folder, parts.back());
    parts.pop_back();
    struct stat info{};
    result.missing = ::lstat(next.c_str(), &info) != 0;
    if (result.missing) break;
    if (info.st_uid != 0 && IsMapped(info.st_uid)) owned = info;
    if (!S_ISLNK(info.st_mode)) {
      folder = next;
      continue;
    }
    if (owned || ++links > kMostLinksFollowed) break;
    const std::string target = ReadLink(next).value_or("");
    if (target.starts_with('/')) folder = "/";
    push(target);
  }
  if (owned) result.user = AccountOf(*owned);
  return result;
}

std::optional<Account> FirstOwner(const Strings& paths) {
  for (const std::string& path : paths) {
    if (auto user = OwnerOf(path).user) return user;
  }
  return std::nullopt;
}

Status RunAs(const std::optional<Account>& user, const std::function<Status()>& work) {
  if (!user) return work();
  Status status;
  std::thread([&] {
    // These system calls change the ids of this thread alone. The C library's wrappers would change
    // every thread's.
    const bool changed = ::syscall(SYS_setgroups, user->groups.size(), user->groups.data()) == 0 &&
                         ::syscall(SYS_setresgid, user->gid, user->gid, user->gid) == 0 &&
                         ::syscall(SYS_setresuid, user->uid, user->uid, user->uid) == 0;
    acts_for_another = true;
    status = changed ? work() : CannotBecome(*user);
  }).join();
  return status;
}

bool ActsForAnother() { return acts_for_another; }

Status Become(const Account& user, Variables kept) {
  if (::setgroups(user.groups.size(), user.groups.data()) != 0 ||
      ::setresgid(user.gid, user.gid, user.gid) != 0 ||
      ::setresuid(user.uid, user.uid, user.uid) != 0)
    return CannotBecome(user);
  kept["USER"] = kept["LOGNAME"] = user.name.empty() ? StrCat(user.uid) : user.name;
  ::clearenv();
  for (const auto& [name, value] : kept) ::setenv(name.c_str(), value.c_str(), 1);
  return absl::OkStatus();
}

Variables WithoutSecrets(Variables variables) {
  static const RE2 kSecret("(?i)TOKEN|SECRET|PASSW|KEY|CREDENTIAL|AUTH");
  static const RE2 kLogin(R"(://[^/\s]*@)");
  std::erase_if(variables, [](const auto& variable) {
    return RE2::PartialMatch(variable.first, kSecret) || RE2::PartialMatch(variable.second, kLogin);
  });
  return variables;
}

Variables Shareable(Variables variables) {
  static const RE2 kShared(
      "PATH|HOME|USER|SHELL|LANG|TERM|TZ|NO_COLOR|VIRTUAL_ENV|CONDA_PREFIX|PYTHON\\w*|ROCM?R?_\\w+|"
      "(LC|XDG|LD|MLSTACK|HSA|HIP|CUDA|GPU|AMD|MIOPEN|PYTORCH|TORCH|TRITON|NCCL|RCCL)_\\w+");
  // A proxy is shared unless its URL has a login.
  static const RE2 kNetwork("(?i)(https?|all|no)_proxy|SSL_CERT_(FILE|DIR)");
  std::erase_if(variables, [](const auto& variable) {
    if (RE2::FullMatch(variable.first, kNetwork)) return absl::StrContains(variable.second, '@');
    return !RE2::FullMatch(variable.first, kShared);
  });
  return WithoutSecrets(std::move(variables));
}

}  // namespace mlstack
