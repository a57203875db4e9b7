#include "client/windows/arguments.h"

#include <algorithm>

namespace mlstack::windows {
namespace {

constexpr size_t kNone = std::wstring::npos;

// Options may come before the command's name.
std::wstring CommandName(const Words& words) {
  for (size_t i = 0; i < words.size(); ++i) {
    if (!words[i].starts_with(L'-')) return words[i];
    if (words[i] == L"--stack") ++i;
  }
  return L"";
}

// Where the value begins in --option=VALUE or -oC:\x.
size_t ValueOffset(const std::wstring& word) {
  if (!word.starts_with(L'-')) return 0;
  if (word.size() > 2 && HasDrive(word.substr(2))) return 2;
  const size_t equals = word.find(L'=');
  return equals == kNone ? word.size() : equals + 1;
}

// `foreign` marks another program's argument, which may be code or a pattern. There a backslash
// does not prove a path.
std::wstring Translated(const std::wstring& value, const Place& place, bool foreign) {
  if (HasDrive(value)) return RequireLinux(value, place.mounts);
  if (value.starts_with(LR"(\\)"))
    return foreign ? ToLinux(value, place.mounts).value_or(value)
                   : RequireLinux(value, place.mounts);
  if (value.find(L'\\') == kNone || value.starts_with(L'/') ||
      value.find_first_of(L":\"<>|\r\n") != kNone)
    return value;
  const std::wstring first = value.substr(0, value.find(L'\\', 1));
  if (foreign && (value == L"\\" || !place.exists(first))) return value;
  const bool from_drive = value.starts_with(L'\\') && HasDrive(place.folder);
  return RequireLinux(from_drive ? place.folder.substr(0, 2) + value : value, place.mounts);
}

}  // namespace

Words TranslateArguments(Words words, const Place& place) {
  const std::wstring command = CommandName(words);
  const bool foreign = command == L"run" || command == L"app";
  for (std::wstring& word : words) {
    const size_t offset = ValueOffset(word);
    word.replace(offset, kNone, Translated(word.substr(offset), place, foreign));
  }
  return words;
}

bool PrintsPath(const Words& words) {
  const auto end = std::ranges::find(words, L"--");
  const auto has = [&](const wchar_t* flag) { return std::find(words.begin(), end, flag) != end; };
  if (has(L"--json") || has(L"--help") || has(L"-h")) return false;
  const std::wstring command = CommandName(words);
  return command == L"report" || (command == L"app" && has(L"--unit"));
}

std::wstring Quoted(const std::wstring& word) {
  if (!word.empty() && word.find_first_of(L" \t\n\v\"") == kNone) return word;
  std::wstring quoted = L"\"";
  // Backslashes are special only before a quote, the closing one included.
  size_t backslashes = 0;
  for (const wchar_t c : word) {
    if (c == L'"') quoted.append(backslashes + 1, L'\\');
    backslashes = c == L'\\' ? backslashes + 1 : 0;
    quoted += c;
  }
  return quoted.append(backslashes, L'\\') + L'"';
}

}  // namespace mlstack::windows
