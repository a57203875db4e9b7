#include "daemon/jobs/sandbox/landlock.h"

#include <fcntl.h>
#include <linux/landlock.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "common/base/files.h"

namespace mlstack::jobs {
namespace {

// The kernel that runs this may be newer than the headers that it was built with.
constexpr uint64_t kReferRight = uint64_t{1} << 13U;
constexpr uint64_t kTruncateRight = uint64_t{1} << 14U;
constexpr uint64_t kUnixSocketRight = uint64_t{1} << 16U;
constexpr uint64_t kAbstractSocketScope = 1;
constexpr uint64_t kSignalScope = 2;
struct Ruleset {
  uint64_t files = 0;
  uint64_t ports = 0;
  uint64_t scopes = 0;
};

constexpr uint64_t kReadRights =
    LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR;
constexpr uint64_t kDeviceRights =
    LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_WRITE_FILE | kTruncateRight;

Ruleset RulesetOf(int version, bool network) {
  Ruleset rules{.files = (kReferRight << 1U) - 1};
  if (version >= 3) rules.files |= kTruncateRight;
  if (version >= 6) rules.scopes = kSignalScope | kAbstractSocketScope;
  // Some systems look names up through a socket.
  if (version >= kLandlockOfUnixSockets && !network) rules.files |= kUnixSocketRight;
  return rules;
}

// Skips a path that is missing, or that this user cannot reach anyway.
Status AllowBelow(const UniqueFd& ruleset, const std::string& path, uint64_t rights) {
  const auto file = Open(path, O_PATH);
  struct stat info{};
  if (!file.ok() || ::fstat(file->get(), &info) != 0) return absl::OkStatus();
  if (!S_ISDIR(info.st_mode)) rights &= kDeviceRights | LANDLOCK_ACCESS_FS_EXECUTE;
  const landlock_path_beneath_attr rule{.allowed_access = rights, .parent_fd = file->get()};
  if (::syscall(SYS_landlock_add_rule, ruleset.get(), LANDLOCK_RULE_PATH_BENEATH, &rule, 0) != 0)
    return ErrnoError("Landlock cannot allow ", path);
  return absl::OkStatus();
}

}  // namespace

int LandlockVersion() {
  return static_cast<int>(std::max<long>(
      ::syscall(SYS_landlock_create_ruleset, nullptr, 0, LANDLOCK_CREATE_RULESET_VERSION), 0));
}

Status RestrictFiles(const supervisor::Restrictions& limits) {
  const int version = LandlockVersion();
  if (version == 0) return ErrnoError("cannot use Landlock");
  // The first version lets no file move to another folder, which every build does.
  if (version == 1) return Failure("Landlock is too old before Linux 5.19");
  const Ruleset rules = RulesetOf(version, limits.network());
  const UniqueFd ruleset(
      static_cast<int>(::syscall(SYS_landlock_create_ruleset, &rules, sizeof(rules), 0)));
  if (!ruleset) return ErrnoError("cannot use Landlock");
  const auto allow = [&](const auto& paths, uint64_t rights) -> Status {
    for (const std::string& path : paths)
      RETURN_IF_ERROR(AllowBelow(ruleset, path, rights & rules.files));
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(allow(limits.readable(), kReadRights));
  RETURN_IF_ERROR(allow(limits.writable(), rules.files));
  RETURN_IF_ERROR(allow(limits.devices(), kDeviceRights));
  // Landlock itself hides the memory, the variables and the files of other processes.
  RETURN_IF_ERROR(allow(Strings{"/proc"}, kReadRights));
  RETURN_IF_ERROR(
      allow(Strings{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"},
            kDeviceRights));
  if (!limits.devices().empty())
    RETURN_IF_ERROR(allow(Strings{"/dev/dri"}, LANDLOCK_ACCESS_FS_READ_DIR));
  // Semaphores and shared memory live there. Listing is denied, to hide other programs' names.
  RETURN_IF_ERROR(allow(Strings{"/dev/shm"}, kDeviceRights | LANDLOCK_ACCESS_FS_MAKE_REG |
                                                 LANDLOCK_ACCESS_FS_REMOVE_FILE));
  if (::syscall(SYS_landlock_restrict_self, ruleset.get(), 0) != 0)
    return ErrnoError("cannot use Landlock");
  return absl::OkStatus();
}

}  // namespace mlstack::jobs
