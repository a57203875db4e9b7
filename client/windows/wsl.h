// Runs commands in a WSL distro through wsl.exe.
#pragma once

#include "client/windows/process.h"
#include "client/windows/text.h"

namespace mlstack::windows {

struct Launch {
  Words command;
  // The working folder, as a Linux or a Windows path.
  std::wstring folder = L"/";
  bool as_root = false;
  Streams streams = Streams::kInherit;
};

// The system's wsl.exe, and the distro that the user chose.
class Wsl {
 public:
  static Wsl Find();

  Finished Run(const Launch& launch) const;

  // Empty for the default distro.
  const std::wstring& distro() const { return distro_; }

 private:
  std::wstring program_;
  std::wstring distro_;
};

}  // namespace mlstack::windows
