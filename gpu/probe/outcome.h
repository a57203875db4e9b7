// The outcomes of a GPU test, and the exception that ends a test that does not pass.
#pragma once

#include <sstream>
#include <stdexcept>
#include <string>

// The probe uses exceptions because it has no Abseil. It links only the C library dynamically, so
// that a HIP runtime that needs a newer libstdc++ than the system's can load its own.

namespace mlstack::probe {

// The names of mlstack.v1.ProbeOutcome.
inline constexpr char kPass[] = "PASS";
inline constexpr char kSkipped[] = "SKIPPED";
inline constexpr char kNoRuntime[] = "NO_RUNTIME";
inline constexpr char kNoPermission[] = "NO_PERMISSION";
inline constexpr char kNoDevice[] = "NO_DEVICE";
inline constexpr char kNoKernel[] = "NO_KERNEL";
inline constexpr char kNoMemory[] = "NO_MEMORY";
inline constexpr char kWrongResult[] = "WRONG_RESULT";
inline constexpr char kError[] = "ERROR";

template <typename... Parts>
std::string Text(const Parts&... parts) {
  std::ostringstream text;
  text.precision(9);
  (text << ... << parts);
  return text.str();
}

struct Stop : std::runtime_error {
  template <typename... Parts>
  explicit Stop(const char* why, const Parts&... detail)
      : std::runtime_error(Text(detail...)), outcome(why) {}

  const char* outcome;
};

}  // namespace mlstack::probe
