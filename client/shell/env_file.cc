#include "client/shell/env_file.h"

#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "common/base/files.h"
#include "common/rocm/launch.h"

namespace mlstack {
namespace {

constexpr char kBlockBegin[] = "# >>> mlstack: `mlstack env --write` rewrites these lines >>>";
constexpr char kBlockEnd[] = "# <<< mlstack <<<";

// Runs `code` unless one of the variables is set.
std::string Unless(const Strings& names, const std::string& code, Shell shell) {
  if (shell == Shell::kFish)
    return StrCat("if not begin; set -q ", absl::StrJoin(names, "; or set -q "), "; end\n", code,
                  "end\n");
  return StrCat("if [ -z \"${", absl::StrJoin(names, "+x}${"), "+x}\" ]; then\n", code, "fi\n");
}

}  // namespace

std::string StartUpCode(const v1::Environment& changes, Shell shell) {
  std::string code;
  for (const v1::Variable& variable : changes.variables()) {
    const std::string& name = variable.name();
    v1::Environment one;
    *one.add_variables() = variable;
    if (name == "MLSTACK_PREFIX") {
      code += ShellCode(one, shell);
      code +=
          shell == Shell::kFish
              ? "contains -- $MLSTACK_PREFIX/bin $PATH; or set -gx PATH $MLSTACK_PREFIX/bin $PATH\n"
              : "case :$PATH: in *:\"$MLSTACK_PREFIX/bin\":*) ;; *) PATH=$MLSTACK_PREFIX/bin:$PATH "
                ";; esac\n";
    } else if (name != "PATH" && name != "VIRTUAL_ENV") {
      code += Unless(GpuFamilyOf(name), ShellCode(one, shell), shell);
    }
  }
  return code;
}

StatusOr<std::string> WithBlock(string_view text, string_view code) {
  const std::string block = code.empty() ? "" : StrCat(kBlockBegin, "\n", code, kBlockEnd, "\n");
  std::string result;
  bool placed = false;
  bool inside = false;
  while (!text.empty()) {
    const string_view line = text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1);
    text.remove_prefix(line.size());
    const std::string bare = Folded(absl::StripPrefix(line, "\xef\xbb\xbf"));
    if (bare == kBlockBegin && !inside) {
      inside = true;
      if (!std::exchange(placed, true)) result += block;
    } else if (!inside) {
      absl::StrAppend(&result, line);
    } else if (bare == kBlockEnd) {
      inside = false;
    }
  }
  if (inside)
    return Failure("mlstack's block has lost its last line",
                   StrCat("put back `", kBlockEnd, "`, or remove the block"));
  if (placed || block.empty()) return result;
  return StrCat(result, result.empty() || result.back() == '\n' ? "" : "\n", block);
}

StatusOr<bool> WriteBlock(const std::string& path, string_view code) {
  // The file may be a link into a folder of dotfiles.
  const std::string real = RealPath(path).value_or(path);
  struct stat info{.st_mode = 0644};
  const bool exists = ::stat(real.c_str(), &info) == 0;
  ASSIGN_OR_RETURN(const std::string before, exists ? ReadFile(real) : "");
  const auto after = WithBlock(before, code);
  RETURN_IF_ERROR(WithContext(after.status(), path));
  if (*after == before) return false;
  RETURN_IF_ERROR(MakeDirs(ParentOf(real)));
  RETURN_IF_ERROR(ReplaceFile(real, *after, info.st_mode & 0777U));
  return true;
}

}  // namespace mlstack
