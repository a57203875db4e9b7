#include "client/windows/text.h"

#include <windows.h>

#include <algorithm>

namespace mlstack::windows {
namespace {

std::string ToUtf8(std::wstring_view text) {
  constexpr size_t kMostBytesPerUnit = 3;
  std::string bytes(text.size() * kMostBytesPerUnit, '\0');
  bytes.resize(WideCharToMultiByte(CP_UTF8, 0, text.data(), static_cast<int>(text.size()),
                                   bytes.data(), static_cast<int>(bytes.size()), nullptr, nullptr));
  return bytes;
}

void Write(DWORD stream, const std::wstring& text) {
  HANDLE handle = GetStdHandle(stream);
  DWORD written = 0;
  if (DWORD mode = 0; GetConsoleMode(handle, &mode)) {
    WriteConsoleW(handle, text.data(), static_cast<DWORD>(text.size()), &written, nullptr);
    return;
  }
  const std::string bytes = ToUtf8(text);
  WriteFile(handle, bytes.data(), static_cast<DWORD>(bytes.size()), &written, nullptr);
}

}  // namespace

std::wstring FromUtf8(std::string_view bytes) {
  std::wstring text(bytes.size(), L'\0');
  text.resize(MultiByteToWideChar(CP_UTF8, 0, bytes.data(), static_cast<int>(bytes.size()),
                                  text.data(), static_cast<int>(text.size())));
  return text;
}

Words Lines(std::wstring_view text) {
  Words lines;
  for (size_t begin = 0; begin < text.size();) {
    const size_t end = std::min(text.find_first_of(L"\r\n", begin), text.size());
    if (end > begin) lines.emplace_back(text.substr(begin, end - begin));
    begin = end + 1;
  }
  return lines;
}

bool SameIgnoringCase(std::wstring_view a, std::wstring_view b) {
  return CompareStringOrdinal(a.data(), static_cast<int>(a.size()), b.data(),
                              static_cast<int>(b.size()), TRUE) == CSTR_EQUAL;
}

void Print(const std::wstring& line) { Write(STD_OUTPUT_HANDLE, line + L"\n"); }

void Say(const std::wstring& line) { Write(STD_ERROR_HANDLE, line + L"\n"); }

}  // namespace mlstack::windows
