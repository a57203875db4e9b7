#include "daemon/store/gc/leases.h"

#include "common/base/files.h"
#include "daemon/base/copy_fields.h"
#include "daemon/base/log.h"
#include "daemon/base/sha256.h"
#include "daemon/base/stored_json.h"
#include "mlstack/internal/stored_replies.pb.h"

namespace mlstack::store {
namespace {

constexpr uint32_t kLeaseFormat = 1;

}  // namespace

Leases::Leases(std::string folder) : folder_(std::move(folder)) {
  for (const std::string& name : ListDir(folder_)) {
    const std::string path = JoinPath(folder_, name);
    if (name.ends_with(".json")) {
      stored::Lease lease;
      const Status read = base::ReadStoredJson(path, kLeaseFormat, lease);
      base::LogIfFailed(read);
      if (read.ok() && lease.generation() != 0) {
        leases_[name] = base::Converted<v1::Lease>(lease);
      } else {
        unreadable_.insert(name);
      }
    } else {
      ::unlink(path.c_str());
    }
  }
}

Status Leases::Take(v1::Lease lease, const std::function<Status()>& exists) {
  const std::lock_guard lock(mutex_);
  RETURN_IF_ERROR(exists());
  const std::string name =
      StrCat(lease.uid(), "-",
             base::Sha256Of(StrCat(lease.stack(), " ", lease.generation(), " ", lease.holder()))
                 .substr(0, 32),
             ".json");
  if (leases_.contains(name)) return absl::OkStatus();
  // A venv that is being refreshed holds two leases for a moment.
  size_t others = 0;
  size_t same_holder = 0;
  for (const auto& [file, held] : leases_) {
    if (held.uid() == lease.uid()) ++(held.holder() == lease.holder() ? same_holder : others);
  }
  if (others + std::max<size_t>(same_holder, 1) > kMostPerUser ||
      (lease.uid() != 0 && leases_.size() >= kMostInAll)) {
    return Failure(Reason::kExhausted,
                   StrCat("the limit of ", kMostPerUser, " venvs for a user, or ", kMostInAll,
                          " in all, is reached"),
                   "delete a venv, or see `mlstack venv --list` and `mlstack venv --release DIR`");
  }
  lease.set_format(kLeaseFormat);
  RETURN_IF_ERROR(
      base::WriteStoredJson(JoinPath(folder_, name), base::Converted<stored::Lease>(lease), 0600));
  unreadable_.erase(name);
  leases_[name] = std::move(lease);
  return absl::OkStatus();
}

void Leases::Release(uid_t uid, const std::string& holder, const v1::Lease& kept) {
  const std::lock_guard lock(mutex_);
  std::erase_if(leases_, [&](const auto& entry) {
    const v1::Lease& lease = entry.second;
    const bool is_kept = lease.stack() == kept.stack() && lease.generation() == kept.generation();
    if (lease.holder() != holder || (uid != 0 && lease.uid() != uid) || is_kept) return false;
    ::unlink(JoinPath(folder_, entry.first).c_str());
    return true;
  });
}

std::vector<v1::Lease> Leases::Of(uid_t uid) const {
  const std::lock_guard lock(mutex_);
  std::vector<v1::Lease> own;
  for (const auto& [file, lease] : leases_) {
    if (uid == 0 || lease.uid() == uid) own.push_back(lease);
  }
  std::ranges::sort(own, {}, &v1::Lease::holder);
  return own;
}

std::optional<std::string> Leases::Unreadable() const {
  const std::lock_guard lock(mutex_);
  for (const std::string& name : unreadable_) {
    if (std::string path = JoinPath(folder_, name); Exists(path)) return path;
  }
  return std::nullopt;
}

std::vector<uid_t> Leases::UnlessHeld(const std::string& stack, uint32_t generation,
                                      const std::function<void()>& remove) {
  const std::lock_guard lock(mutex_);
  std::vector<uid_t> holders;
  for (const auto& [file, lease] : leases_) {
    if (lease.stack() == stack && lease.generation() == generation &&
        !Contains(holders, lease.uid())) {
      holders.push_back(lease.uid());
    }
  }
  if (holders.empty()) remove();
  return holders;
}

}  // namespace mlstack::store
