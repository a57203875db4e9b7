// Records what the user has agreed to, so that the daemon applies that plan or none.
#pragma once

#include <variant>

#include "common/base/text.h"
#include "mlstack/v1/job.pb.h"

namespace mlstack::flows {

struct Consent {
  struct NotAsked {};
  struct ToPlan {
    std::string digest;
  };
  // The dry run had nothing to build, so the job must fail if it now finds something.
  struct ToNoPlan {};

  std::variant<NotAsked, ToPlan, ToNoPlan> plan;
  Strings repairs;
  bool join_groups = false;

  // Agrees to the result of a dry run, or of a job that stopped at a further plan.
  static Consent To(const v1::JobResult& result) {
    Consent consent{.plan = ToNoPlan(), .repairs = ToStrings(result.repairs())};
    if (result.has_system()) consent.plan = ToPlan{result.system().digest()};
    if (result.has_plan()) consent.plan = ToPlan{result.plan().digest()};
    return consent;
  }

  template <typename Request>
  void AddTo(Request& request) const {
    if (const auto* agreed = std::get_if<ToPlan>(&plan)) request.set_plan_digest(agreed->digest);
    if constexpr (requires { request.expects_no_plan(); })
      request.set_expects_no_plan(std::holds_alternative<ToNoPlan>(plan));
    if constexpr (requires { request.repairs(); })
      request.mutable_repairs()->Assign(repairs.begin(), repairs.end());
    if constexpr (requires { request.join_groups(); }) request.set_join_groups(join_groups);
  }
};

}  // namespace mlstack::flows
