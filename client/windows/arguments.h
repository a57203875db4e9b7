// Translates a Windows command line into arguments for mlstack in WSL.
#pragma once

#include <functional>

#include "client/windows/paths.h"
#include "client/windows/text.h"

namespace mlstack::windows {

// Where the command was given.
struct Place {
  Mounts mounts;
  std::wstring folder;
  std::function<bool(const std::wstring&)> exists;
};

// mlstack's arguments, with Linux paths in place of those of Windows.
Words TranslateArguments(Words words, const Place& place);

// Whether the command's standard output is a path for a person to open.
bool PrintsPath(const Words& words);

// One word of a command line, as CommandLineToArgvW reads it back.
std::wstring Quoted(const std::wstring& word);

}  // namespace mlstack::windows
