// Records in a plan the choices and notices that explain it to the user.
#pragma once

#include "common/base/text.h"
#include "mlstack/v1/job.pb.h"

namespace mlstack::plan {

inline void AddChoice(v1::Plan& plan, const std::string& subject, const std::string& value,
                      const std::string& reason) {
  v1::Choice& choice = *plan.add_choices();
  choice.set_subject(subject);
  choice.set_value(Printable(value));
  choice.set_reason(Printable(reason));
}

inline void AddNotice(v1::Plan& plan, const std::string& text) {
  if (!text.empty() && !Contains(plan.notices(), text)) plan.add_notices(Printable(text));
}

}  // namespace mlstack::plan
