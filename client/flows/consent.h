#pragma once

#include <string>

#include "common/base/text.h"
#include "mlstack/v1/job.pb.h"

namespace mlstack {

// What the user has agreed to. The daemon applies that plan or none.
struct Consent {
  // Empty until a plan has been shown.
  std::string digest;
  Strings repairs;
  bool join_groups = false;

  // To the plan of a dry run, or of a job that needs consent. A result without a plan gives a
  // digest that fits none, with which the daemon only notes that the components were asked for.
  static Consent To(const v1::JobResult& result) {
    return {.digest = result.has_plan()     ? result.plan().digest()
                      : result.has_system() ? result.system().digest()
                                            : "none",
            .repairs = ToStrings(result.repairs())};
  }

  template <typename Request>
  void AddTo(Request& request) const {
    request.set_dry_run(digest.empty());
    request.set_plan_digest(digest);
    if constexpr (requires { request.repairs(); })
      request.mutable_repairs()->Assign(repairs.begin(), repairs.end());
    if constexpr (requires { request.join_groups(); }) request.set_join_groups(join_groups);
  }
};

// Whether the job stopped at a further plan, which is in its result.
inline bool NeedsConsent(const v1::JobResult& result) {
  return result.has_error() && Is(Reason::kNeedsConsent, FromProto(result.error()));
}

}  // namespace mlstack
