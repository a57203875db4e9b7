#include "common/base/status.h"

#include <absl/strings/cord.h>

#include <array>
#include <cerrno>
#include <system_error>

#include "common/base/text.h"
#include "mlstack/v1/job.pb.h"

namespace mlstack {
namespace {

constexpr char kHintPayload[] = "mlstack.org/hint";
constexpr char kReasonPayload[] = "mlstack.org/reason";

using Code = absl::StatusCode;

struct Kind {
  Reason reason;
  const char* name;
  Code code;
};

// A status that has a code but no reason gets the first reason listed with that code.
constexpr std::array kKinds = {
    Kind{Reason::kUnknown, "unknown", Code::kUnknown},
    Kind{Reason::kOk, "ok", Code::kOk},
    Kind{Reason::kBadInput, "bad_input", Code::kInvalidArgument},
    Kind{Reason::kNotFound, "not_found", Code::kNotFound},
    Kind{Reason::kDenied, "denied", Code::kPermissionDenied},
    Kind{Reason::kNeedsPassword, "needs_password", Code::kUnauthenticated},
    Kind{Reason::kUnavailable, "unavailable", Code::kUnavailable},
    Kind{Reason::kFailed, "failed", Code::kFailedPrecondition},
    Kind{Reason::kTransient, "transient", Code::kFailedPrecondition},
    Kind{Reason::kBadServer, "bad_server", Code::kFailedPrecondition},
    Kind{Reason::kUnsolvable, "unsolvable", Code::kFailedPrecondition},
    Kind{Reason::kRefused, "refused", Code::kFailedPrecondition},
    Kind{Reason::kBadPackage, "bad_package", Code::kFailedPrecondition},
    Kind{Reason::kBuildFailed, "build_failed", Code::kFailedPrecondition},
    Kind{Reason::kCheckFailed, "check_failed", Code::kFailedPrecondition},
    Kind{Reason::kNewerFormat, "newer_format", Code::kFailedPrecondition},
    Kind{Reason::kChanged, "changed", Code::kAborted},
    Kind{Reason::kNeedsConsent, "needs_consent", Code::kAborted},
    Kind{Reason::kKilled, "killed", Code::kAborted},
    Kind{Reason::kDamaged, "damaged", Code::kDataLoss},
    Kind{Reason::kExhausted, "exhausted", Code::kResourceExhausted},
    Kind{Reason::kTimedOut, "timed_out", Code::kDeadlineExceeded},
    Kind{Reason::kCancelled, "cancelled", Code::kCancelled},
    Kind{Reason::kInternal, "internal", Code::kInternal},
};

const Kind& KindOf(Reason reason) { return *std::ranges::find(kKinds, reason, &Kind::reason); }

// A newer daemon may give a reason that this program does not know.
Reason ReasonFor(string_view name, Code code) {
  const auto* kind =
      std::ranges::find_if(kKinds, [&](const Kind& each) { return name == each.name; });
  if (kind == kKinds.end()) kind = std::ranges::find(kKinds, code, &Kind::code);
  return kind == kKinds.end() ? Reason::kUnknown : kind->reason;
}

}  // namespace

Status Failure(Reason reason, string_view message, string_view hint) {
  Status status(KindOf(reason).code, message);
  status.SetPayload(kReasonPayload, absl::Cord(ReasonName(reason)));
  return WithHint(std::move(status), hint);
}

Reason ReasonOf(const Status& status) {
  if (status.ok()) return Reason::kOk;
  return ReasonFor(std::string(status.GetPayload(kReasonPayload).value_or(absl::Cord())),
                   status.code());
}

Status WithReason(Reason reason, const Status& status) {
  return status.ok() ? status : Failure(reason, status.message(), HintOf(status).value_or(""));
}

string_view ReasonName(Reason reason) { return KindOf(reason).name; }

bool BlamesPackages(const Status& status) {
  constexpr std::array kBlaming = {Reason::kUnsolvable, Reason::kRefused, Reason::kBadPackage,
                                   Reason::kBuildFailed, Reason::kCheckFailed};
  return Contains(kBlaming, ReasonOf(status));
}

int ExitStatus(const Status& status) {
  constexpr std::array kUntried = {Reason::kBadInput, Reason::kNotFound, Reason::kDenied,
                                   Reason::kNeedsPassword, Reason::kUnavailable};
  if (status.ok()) return 0;
  return Contains(kUntried, ReasonOf(status)) ? 2 : 1;
}

Status WithHint(Status status, string_view hint) {
  if (!hint.empty()) status.SetPayload(kHintPayload, absl::Cord(hint));
  return status;
}

std::optional<std::string> HintOf(const Status& status) {
  const auto hint = status.GetPayload(kHintPayload);
  if (!hint) return std::nullopt;
  return std::string(*hint);
}

Status WithContext(const Status& status, string_view context) {
  if (status.ok()) return status;
  return Failure(ReasonOf(status), StrCat(context, ": ", status.message()),
                 HintOf(status).value_or(""));
}

Status Failure(string_view message, string_view hint) {
  return Failure(Reason::kFailed, message, hint);
}

Status BadInput(string_view message, string_view hint) {
  return Failure(Reason::kBadInput, message, hint);
}

Status SystemError(int error, string_view attempt) {
  const std::string message = StrCat(attempt, ": ", std::generic_category().message(error));
  if (error == ENOSPC || error == EDQUOT) {
    return Failure(Reason::kExhausted, message,
                   "free some disk space, or move state_dir to a larger disk, and try again");
  }
  return Failure(Reason::kInternal, message);
}

v1::Error ToProto(const Status& status) {
  v1::Error error;
  error.set_code(static_cast<int>(status.code()));
  error.set_reason(std::string(ReasonName(ReasonOf(status))));
  error.set_message(Printable(status.message()));
  if (const auto hint = HintOf(status)) error.set_hint(Printable(*hint));
  return error;
}

Status FromProto(const v1::Error& error) {
  const Reason reason = ReasonFor(error.reason(), static_cast<Code>(error.code()));
  return Failure(reason == Reason::kOk ? Reason::kUnknown : reason, error.message(), error.hint());
}

}  // namespace mlstack
