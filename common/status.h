#pragma once

#include <absl/status/status.h>
#include <absl/status/statusor.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/string_view.h>

#include <optional>
#include <string>
#include <utility>

// Status codes decide the exit status. INVALID_ARGUMENT, NOT_FOUND, PERMISSION_DENIED and
// UNAVAILABLE mean that the request could not be tried (2); every other means that it failed (1).

namespace mlstack {

namespace v1 {
class Error;
}

// Debian 12's Abseil has a string_view of its own, so the code uses that one throughout.
using absl::Status;
using absl::StatusOr;
using absl::StrCat;
using absl::string_view;

// Attaches the next step, which each front end shows in its own way.
Status WithHint(Status status, string_view hint);
std::optional<std::string> HintOf(const Status& status);

// Puts "`context`: " before the message, and keeps the code and the hint.
Status WithContext(const Status& status, string_view context);

// The request was tried and failed.
Status Failure(string_view message, string_view hint = {});
// The request cannot be tried as it is written.
Status BadInput(string_view message, string_view hint = {});

// "`attempt`: <the text of `error`>". A full disk gets its own code and hint.
Status SystemError(int error, string_view attempt);

// The same for errno, which is read before the message is built.
template <typename... Parts>
Status ErrnoError(const Parts&... attempt) {
  const int error = errno;
  return SystemError(error, StrCat(attempt...));
}

v1::Error ToProto(const Status& status);
Status FromProto(const v1::Error& error);

}  // namespace mlstack

#define RETURN_IF_ERROR(expression)                                             \
  do {                                                                          \
    if (::absl::Status returned_status = (expression); !returned_status.ok()) { \
      return returned_status;                                                   \
    }                                                                           \
  } while (false)

#define MLSTACK_PASTE_(a, b) a##b
#define MLSTACK_PASTE(a, b) MLSTACK_PASTE_(a, b)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define ASSIGN_OR_RETURN(target, ...)                     \
  auto MLSTACK_PASTE(result_, __LINE__) = (__VA_ARGS__);  \
  if (!MLSTACK_PASTE(result_, __LINE__).ok()) {           \
    return MLSTACK_PASTE(result_, __LINE__).status();     \
  }                                                       \
  target = *std::move(MLSTACK_PASTE(result_, __LINE__))
// NOLINTEND(bugprone-macro-parentheses)
