#include "client/cli/command.h"

namespace mlstack::cli {

int ExitStatus(const Status& status) {
  switch (status.code()) {
    case absl::StatusCode::kOk:
      return 0;
    case absl::StatusCode::kInvalidArgument:
    case absl::StatusCode::kNotFound:
    case absl::StatusCode::kPermissionDenied:
    case absl::StatusCode::kUnauthenticated:
    case absl::StatusCode::kUnavailable:
      return 2;

    default:
      return 1;
  }
}

}  // namespace mlstack::cli
