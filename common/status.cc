#include "common/status.h"

#include <absl/strings/cord.h>

#include <cerrno>
#include <system_error>

#include "common/text.h"
#include "mlstack/v1/job.pb.h"

namespace mlstack {
namespace {

constexpr char kHintPayload[] = "mlstack.org/hint";

}  // namespace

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
  return WithHint(Status(status.code(), StrCat(context, ": ", status.message())),
                  HintOf(status).value_or(""));
}

Status Failure(string_view message, string_view hint) {
  return WithHint(absl::FailedPreconditionError(message), hint);
}

Status BadInput(string_view message, string_view hint) {
  return WithHint(absl::InvalidArgumentError(message), hint);
}

Status SystemError(int error, string_view attempt) {
  const std::string message = StrCat(attempt, ": ", std::generic_category().message(error));
  if (error == ENOSPC || error == EDQUOT) {
    return WithHint(absl::ResourceExhaustedError(message),
                    "free some disk space, or move state_dir to a larger disk, and try again");
  }
  return absl::InternalError(message);
}

v1::Error ToProto(const Status& status) {
  v1::Error error;
  error.set_code(static_cast<int>(status.code()));
  error.set_message(Printable(status.message()));
  if (const auto hint = HintOf(status)) error.set_hint(Printable(*hint));
  return error;
}

Status FromProto(const v1::Error& error) {
  const auto code =
      error.code() == 0 ? absl::StatusCode::kUnknown : static_cast<absl::StatusCode>(error.code());
  return WithHint(Status(code, error.message()), error.hint());
}

}  // namespace mlstack
