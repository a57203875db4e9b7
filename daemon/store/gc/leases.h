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

// Users' claims on generations, each a file so that none is lost with the database.
class Leases {
 public:
  static constexpr size_t kMostPerUser = 64;
  // Root may go past this one.
  static constexpr size_t kMostInAll = 10'000;

  explicit Leases(std::string folder);

  // `exists` is asked while nothing can be collected.
  Status Take(v1::Lease lease, const std::function<Status()>& exists);
  // All of the holder's but `kept`. Root's release is of anyone's.
  void Release(uid_t uid, const std::string& holder, const v1::Lease& kept);
  // Root's list is of everyone's.
  std::vector<v1::Lease> Of(uid_t uid) const;

  // The path of a lease that cannot be read, and so may be for any generation.
  std::optional<std::string> Unreadable() const;

  // The users who hold the generation. If there are none it calls `remove`, before anyone can.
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
