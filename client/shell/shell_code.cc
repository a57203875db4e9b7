#include "client/shell/shell_code.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>

#include "common/base/files.h"

namespace mlstack {
namespace {

std::string FishQuote(string_view text) {
  return StrCat("'", absl::StrReplaceAll(text, {{"\\", "\\\\"}, {"'", "\\'"}}), "'");
}

// A reason holds names from sysfs and the catalog, and must stay a comment in every shell.
std::string Harmless(string_view text) {
  std::string kept;
  for (const char c : text) {
    if (absl::ascii_isalnum(c) || string_view(" ,.:/-").find(c) != string_view::npos) kept += c;
  }
  return kept;
}

}  // namespace

std::optional<Shell> ShellNamed(string_view name) {
  const std::string base = Folded(BaseName(name));
  if (base == "fish") return Shell::kFish;
  if (Contains(Strings{"bash", "zsh", "sh", "dash", "ksh"}, base)) return Shell::kPosix;
  return std::nullopt;
}

std::string ShellCode(const v1::Environment& changes, Shell shell) {
  std::string code;
  for (const v1::Variable& variable : changes.variables()) {
    const std::string& name = variable.name();
    if (shell == Shell::kPosix) {
      code += variable.has_value() ? StrCat("export ", name, "=", ShellQuote(variable.value()))
                                   : StrCat("unset ", name);
    } else {
      code += variable.has_value() ? StrCat("set -gx ", name, " ", FishQuote(variable.value()))
                                   : StrCat("set -e ", name);
    }
    code += ";\n";
  }
  // The reasons come last, because `eval $(...)` without quotes joins the lines.
  for (const v1::Variable& variable : changes.variables()) {
    absl::StrAppend(&code, "# ", variable.name(), " ", Harmless(variable.reason()), "\n");
  }
  return code;
}

}  // namespace mlstack
