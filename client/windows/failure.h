// The error that ends mlstack.exe.
#pragma once

#include <string>

namespace mlstack::windows {

// Thrown when a command cannot be tried. wmain shows it, and exits with 2.
struct Failure {
  std::wstring message;
  std::wstring hint;
};

}  // namespace mlstack::windows
