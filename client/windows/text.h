// Converts, splits and prints the wide strings of Windows.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace mlstack::windows {

using Words = std::vector<std::wstring>;

std::wstring FromUtf8(std::string_view bytes);

// Returns the lines that are not empty, without their line ends.
Words Lines(std::wstring_view text);

bool SameIgnoringCase(std::wstring_view a, std::wstring_view b);

// A line on standard output, or on standard error. A file or a pipe gets UTF-8.
void Print(const std::wstring& line);
void Say(const std::wstring& line);

}  // namespace mlstack::windows
