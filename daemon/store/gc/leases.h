// A lease is a user's claim on a generation, which keeps `mlstack gc` from removing it. Its holder
// is usually the path of a venv that is layered over that generation.
#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "common/base/status.h"
#include "mlstack/v1/upkeep.pb.h"

namespace mlstack::store {

// Each lease is a file of its own, so that none is lost with the database.
class Leases {
 public:
  static constexpr size_t kMostPerUser = 64;
  // Root may exceed this limit.
  static constexpr size_t kMostInAll = 10'000;

  explicit Leases(std::string folder);

  // Stores the lease if `exists` confirms its generation. gc can remove none in between.
  Status Take(v1::Lease lease, const std::function<Status()>& exists);
  // Releases all of the holder's leases except `kept`. Only root can release another user's.
  void Release(uid_t uid, const std::string& holder, const v1::Lease& kept);
  // Returns the user's leases, or everyone's for root.
  std::vector<v1::Lease> Of(uid_t uid) const;

  // Returns the path of a lease that cannot be read, and so may be for any generation.
  std::optional<std::string> Unreadable() const;

  // Returns the users who lease the generation. If there are none, calls `remove` before anyone can
  // take a lease.
  std::vector<uid_t> UnlessHeld(const std::string& stack, uint32_t generation,
                                const std::function<void()>& remove);

 private:
  const std::string folder_;
  mutable std::mutex mutex_;
  // By file name.
  std::map<std::string, v1::Lease> leases_;
  std::set<std::string> unreadable_;
};

}  // namespace mlstack::store
