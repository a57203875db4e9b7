// What the user agreed to after a dry run. The daemon applies that plan or none.
#pragma once

#include <optional>
#include <string>

namespace mlstack::change {

class Agreement {
 public:
  // The user was shown no dry run, so any plan will do.
  Agreement() = default;
  template <typename Request>
  static Agreement In(const Request& request) {
    Agreement agreement;
    if (!request.plan_digest().empty()) agreement.digest_ = request.plan_digest();
    agreement.given_ = agreement.digest_ || request.expects_no_plan();
    return agreement;
  }

  bool given() const { return given_; }
  bool Allows(const std::string& digest) const { return !given_ || digest_ == digest; }

 private:
  bool given_ = false;
  // Absent if the dry run found nothing to change.
  std::optional<std::string> digest_;
};

}  // namespace mlstack::change
