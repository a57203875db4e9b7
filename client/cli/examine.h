#pragma once

#include "client/cli/command.h"
#include "client/doctor/exam.h"
#include "client/explain/matcher.h"
#include "client/user/owner.h"

namespace mlstack::cli {

// The daemon's rules, and what they find on this machine. Root examines a user's environment as
// that user.
class Examination {
 public:
  enum class Scope : uint8_t { kNothing, kMachine, kEnvironment };
  // The environment is the invocation's, else the active one, else the stack, else PATH's.
  static StatusOr<std::unique_ptr<Examination>> Run(Daemon& daemon, const Invocation& invocation,
                                                    Scope scope);

  const v1::Rules& rules() const { return rules_; }
  const Exam& exam() const { return exam_; }
  // Those of exam(), without the mends that root must not make on a user's word.
  v1::Findings Findings() const;

 private:
  StatusOr<std::string> ChoosePython(const Invocation& invocation) const;
  Status ReadEnvironment(const std::string& python, const Invocation& invocation);
  void AddStackSettings(Daemon& daemon, const Invocation& invocation);

  v1::Rules rules_;
  Notebook book_{rules_};
  PythonEnv env_;
  std::optional<Account> owner_;
  Exam exam_{.rules = rules_, .book = book_};
};

}  // namespace mlstack::cli
