#include "client/adopt/survey.h"

#include <nlohmann/json.hpp>
#include <re2/re2.h>

#include <filesystem>

#include "client/doctor/python_env.h"
#include "common/base/files.h"
#include "common/python/requirement.h"

namespace mlstack {
namespace {

// Folders below the home that show a component of Rusty Stack, by its id.
constexpr auto kTraces = std::to_array<std::pair<const char*, const char*>>({
    {".mlstack/components/llama-cpp", "llama-cpp"},
    {".mlstack/components/rccl", "rccl"},
    {"ComfyUI", "comfyui"},
    {"text-generation-webui", "textgen"},
    {"vllm-studio", "vllm-studio"},
});

// Reads a package's origin from direct_url.json (PEP 610). In conda's packages, that file names a
// path on the build machine.
std::optional<std::string> OriginOf(const std::string& name, const std::string& info) {
  const auto record =
      nlohmann::json::parse(SmallText(JoinPath(info, "direct_url.json")), nullptr, false);
  const auto field = [&](const char* path) {
    const nlohmann::json::json_pointer pointer(path);
    // Copying a nested value would recurse as deep as the file does.
    return record.contains(pointer) && record[pointer].is_primitive() ? record[pointer]
                                                                      : nlohmann::json();
  };
  const auto text = [&](const char* path) {
    return field(path).is_string() ? field(path).get<std::string>() : "";
  };
  std::string url = text("/url");
  if (url.empty() || Folded(SmallText(JoinPath(info, "INSTALLER"))) == "conda") return std::nullopt;
  if (const std::string vcs = text("/vcs_info/vcs"); !vcs.empty())
    url = StrCat(vcs, "+", url, "@", text("/vcs_info/commit_id"));
  if (const std::string folder = text("/subdirectory"); !folder.empty())
    url += "#subdirectory=" + folder;
  return field("/dir_info/editable") == true ? "--editable=" + url : StrCat(name, " @ ", url);
}

bool AddVenv(const std::string& top, Survey& survey) {
  const Strings folders = SiteFoldersBelow(top);
  for (const std::string& folder : folders) {
    for (const auto& [name, found] : PackagesIn(folder)) {
      OldPackage package{.version = found.version, .origin = OriginOf(name, found.info)};
      for (const std::string& text :
           MetadataValues(SmallText(JoinPath(found.info, "METADATA")), "Requires-Dist")) {
        if (!RE2::PartialMatch(text, R"(;.*\bextra\b)"))
          package.requires_names.push_back(RequiredName(text));
      }
      survey.packages.emplace(name, std::move(package));
    }
  }
  if (!folders.empty()) survey.sources.push_back(top);
  return !folders.empty();
}

void AddRegistry(const std::string& file, Survey& survey) {
  if (!Exists(file)) return;
  const auto registry = nlohmann::json::parse(SmallText(file), nullptr, false);
  if (!registry.is_object() || !registry.contains("components") ||
      !registry["components"].is_structured()) {
    survey.notices.push_back(file + " is damaged, so only the venvs and folders count");
    return;
  }
  survey.sources.push_back(file);
  for (const auto& component : registry["components"]) {
    if (component.contains("id") && component["id"].is_string())
      survey.ids.emplace(Folded(component["id"].get<std::string>()), BaseName(file));
  }
}

void AddRustyStack(const std::string& home, Survey& survey) {
  const std::string top = JoinPath(home, ".mlstack");
  AddRegistry(JoinPath(top, "installed.json"), survey);
  Strings venvs = {JoinPath(top, "global"), JoinPath(home, "rocm_venv")};
  for (const std::string& name : ListDir(JoinPath(top, "envs")))
    venvs.push_back(JoinPath(top, "envs", name));
  for (const std::string& venv : venvs) {
    if (survey.packages.empty()) {
      AddVenv(venv, survey);
    } else if (!SiteFoldersBelow(venv).empty()) {
      survey.notices.push_back(StrCat("for the other environment, run `mlstack adopt ",
                                      ShellQuote(venv), " --stack NAME`"));
    }
  }
  // Releases of Rusty Stack without a registry installed into the system's Python or into ~/.local.
  if (const std::string config = JoinPath(top, "config/config.json"); Exists(config)) {
    survey.sources.push_back(config);
    if (survey.packages.empty()) AddVenv(JoinPath(home, ".local"), survey);
    if (survey.packages.empty()) survey.ids.emplace("pytorch", "config.json");
  }
  // Each of these venvs holds one component.
  for (const std::string& name : ListDir(JoinPath(top, "venvs")))
    AddVenv(JoinPath(top, "venvs", name), survey);
  if (survey.sources.empty()) return;

  if (Exists(JoinPath(top, "models")))
    survey.notices.push_back(StrCat("your models stay in ", top, "/models"));
  for (const char* file : {".bashrc", ".zshrc", ".config/fish/config.fish"}) {
    if (RE2::PartialMatch(SmallText(JoinPath(home, file)), "(?m)^[^#\n]*activate-global"))
      survey.notices.push_back(
          StrCat(JoinPath(home, file),
                 " enters the old venv in each shell: remove its activate-global line"));
  }
  for (const auto& [folder, id] : kTraces) {
    if (!Exists(JoinPath(home, folder))) continue;
    survey.ids.emplace(id, JoinPath(home, folder));
    if (folder[0] != '.') survey.user_data.push_back(JoinPath(home, folder));
  }
  if (Folded(SmallText(JoinPath(top, "flash-attention/.backend"))) == "ck")
    survey.ids.emplace("flash-attn-ck", "flash-attention/.backend");
  for (const char* file : {".mlstack_env", ".config/fish/conf.d/mlstack_env.fish"}) {
    if (Exists(JoinPath(home, file))) survey.environment_files.push_back(JoinPath(home, file));
  }
}

}  // namespace

StatusOr<Survey> TakeSurvey(const std::string& path) {
  std::error_code ignored;
  std::filesystem::path top =
      (std::filesystem::absolute(path, ignored) / "").lexically_normal().parent_path();
  if (top.parent_path().filename() == "bin" && !std::filesystem::is_directory(top, ignored))
    top = top.parent_path().parent_path();
  Survey survey;
  if (!AddVenv(top, survey))
    AddRustyStack(top.filename() == ".mlstack" ? top.parent_path() : top, survey);
  if (!survey.sources.empty()) return survey;
  return Failure(Reason::kNotFound,
                 StrCat(path, " holds neither a venv nor a Rusty Stack that can be read"),
                 "name the folder of a venv, or the home that has .mlstack/installed.json");
}

}  // namespace mlstack
