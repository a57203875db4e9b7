// Runs a Windows program, and can capture its output.
#pragma once

#include <string>

namespace mlstack::windows {

enum class Streams {
  kInherit,
  kCaptureOutput,
  // Both outputs are captured, and our standard input is kept for a later program.
  kCaptureAll,
};

struct Finished {
  int status = 0;
  std::string output;
};

// Waits for the program, and lets the program handle Ctrl+C.
Finished RunProgram(const std::wstring& program, const std::wstring& arguments, Streams streams);

}  // namespace mlstack::windows
