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

#define MLSTACK_PASTE_(a, b) a##b
#define MLSTACK_PASTE(a, b) MLSTACK_PASTE_(a, b)

// Each use gets a variable of its own, so that one may stand in a lambda inside another.
#define RETURN_IF_ERROR(...) \
  MLSTACK_RETURN_IF_ERROR(MLSTACK_PASTE(status_, __COUNTER__), __VA_ARGS__)
#define ASSIGN_OR_RETURN(target, ...) \
  MLSTACK_ASSIGN_OR_RETURN(MLSTACK_PASTE(result_, __COUNTER__), target, __VA_ARGS__)

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names and declarations.
#define MLSTACK_RETURN_IF_ERROR(name, ...)                            \
  do {                                                                \
    if (::absl::Status name = (__VA_ARGS__); !name.ok()) return name; \
  } while (false)

#define MLSTACK_ASSIGN_OR_RETURN(name, target, ...) \
  auto name = (__VA_ARGS__);                        \
  if (!name.ok()) return name.status();             \
  target = *std::move(name)
// NOLINTEND(bugprone-macro-parentheses)
