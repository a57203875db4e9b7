#include "client/doctor/origins.h"

#include <absl/strings/match.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include "gpu/file_span.h"

namespace mlstack {
namespace {

constexpr size_t kLargestStartUpFile = size_t{1} << 20U;
constexpr size_t kMostStartUpFiles = 500;

std::string ValueOr(const Variables& variables, const char* name, const std::string& otherwise) {
  const std::string* value = Find(variables, name);
  return value != nullptr && !value->empty() ? *value : otherwise;
}

// A name that ends in a slash stands for the files in that folder.
void AddFiles(const std::string& top, const Strings& names, Strings& files) {
  for (const std::string& name : top.empty() ? Strings() : names) {
    const std::string path = JoinPath(top, name);
    for (const std::string& entry : name.ends_with('/') ? ListDir(path) : Strings{""}) {
      if (Exists(path + entry) && !Contains(files, path + entry)) files.push_back(path + entry);
    }
  }
}

}  // namespace

std::vector<Place> LinesMatching(const Strings& files, const RE2& whole_line) {
  std::vector<Place> places;
  for (const std::string& file : files) {
    UniqueFd owner;
    const std::string text =
        OpenSpan(file, owner).value_or(FileSpan()).Read(0, kLargestStartUpFile);
    size_t number = 0;
    for (const string_view whole : absl::StrSplit(absl::StripPrefix(text, "\xef\xbb\xbf"), '\n')) {
      ++number;
      std::string line(absl::StripSuffix(whole, "\r"));
      if (RE2::FullMatch(line, whole_line)) places.push_back({file, number, std::move(line)});
    }
  }
  return places;
}

Strings ModprobeFiles(const std::string& sysroot) {
  Strings files;
  AddFiles(sysroot, {"etc/modprobe.d/", "run/modprobe.d/", "usr/lib/modprobe.d/"}, files);
  std::erase_if(files, [](const std::string& file) { return !file.ends_with(".conf"); });
  return files;
}

Strings StartUpFiles(const std::string& sysroot, const Variables& variables) {
  const std::string home = ValueOr(variables, "HOME", "");
  Strings files;
  AddFiles(home,
           {".bashrc", ".bash_profile", ".bash_login", ".profile", ".pam_environment", ".xprofile",
            ".mlstack_env"},
           files);
  AddFiles(ValueOr(variables, "ZDOTDIR", home), {".zshenv", ".zprofile", ".zshrc"}, files);
  AddFiles(ValueOr(variables, "XDG_CONFIG_HOME", JoinPath(home, ".config")),
           {"fish/config.fish", "fish/conf.d/", "environment.d/"}, files);
  AddFiles(ValueOr(variables, "VIRTUAL_ENV", ""), {"bin/activate"}, files);
  AddFiles(ValueOr(variables, "CONDA_PREFIX", ""), {"etc/conda/activate.d/"}, files);
  AddFiles(sysroot,
           {"etc/environment", "etc/environment.d/", "etc/profile", "etc/profile.d/",
            "etc/bash.bashrc", "etc/bashrc", "etc/zsh/", "etc/fish/conf.d/"},
           files);
  static const RE2 kSource(
      R"re((?:[^#]*(?:&&|;|\bthen|\band))?\s*(?:\.|source)\s+["']?((?:~|\$HOME|\$\{HOME\})?"?/[^\s;"'$]+).*)re");
  for (size_t i = 0; i < files.size() && files.size() < kMostStartUpFiles; ++i) {
    for (const Place& place : LinesMatching({files[i]}, kSource)) {
      std::string path;
      RE2::FullMatch(place.line, kSource, &path);
      const bool in_home = path[0] != '/';
      AddFiles(in_home ? home : "/", {path.substr(path.find('/') + 1)}, files);
    }
  }
  return files;
}

std::string OwnStartUpFile(const Variables& variables) {
  const std::string home = ValueOr(variables, "HOME", "");
  const std::string shell = BaseName(ValueOr(variables, "SHELL", "bash"));
  if (home.empty()) return "";
  if (shell == "zsh") return JoinPath(ValueOr(variables, "ZDOTDIR", home), ".zshrc");
  // fish knows `export` too.
  if (shell == "fish")
    return JoinPath(ValueOr(variables, "XDG_CONFIG_HOME", JoinPath(home, ".config")),
                    "fish/config.fish");
  return JoinPath(home, shell == "bash" ? ".bashrc" : ".profile");
}

namespace {

RE2 Setting(const std::string& variable) {
  const std::string name = RE2::QuoteMeta(variable);
  return RE2(StrCat(R"((?:[^#]*[\s;])?(?:)", name,
                    R"((?:=|\s+(?:DEFAULT|OVERRIDE)=)|(?:set\s+-\w+(?:\s+-\w+)*|setenv)\s+)", name,
                    R"(\b).*)"),
             RE2::Latin1);
}

}  // namespace

std::vector<Place> LinesThatSet(const Strings& files, const std::string& variable) {
  return LinesMatching(files, Setting(variable));
}

bool Sets(const std::string& line, const std::string& variable) {
  return RE2::FullMatch(line, Setting(variable));
}

bool OnlySets(const std::string& line, const std::string& variable) {
  constexpr char kValue[] = R"re((?:"[^"`\\]*"|'[^']*'|[^\s;&|"'`\\()])*\s*(?:\s#.*)?)re";
  const std::string name = RE2::QuoteMeta(variable);
  return RE2::FullMatch(line, StrCat(R"(\s*(?:(?:export\s+)?)", name, R"(=|set(?:\s+-\w+)+\s+)",
                                     name, R"(\s*))", kValue));
}

std::string DisabledPrefix(const Place& place) {
  // The line may be alone in a block, and a POSIX shell refuses an empty block. Hence the `:`
  // command.
  const bool is_script =
      !absl::StrContains(place.file, "environment") && !place.file.ends_with(".fish");
  return is_script ? ": # " : "# ";
}

}  // namespace mlstack
