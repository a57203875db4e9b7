#include "client/doctor/python_env.h"

#include <absl/strings/match.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <re2/re2.h>

#include <filesystem>

#include "client/user/owner.h"
#include "client/user/scripts.h"
#include "common/base/files.h"
#include "common/python/report.h"
#include "common/python/requirement.h"
#include "gpu/file_span.h"
#include "gpu/kernels.h"

namespace mlstack {
namespace {

bool IsSiteFolder(const std::string& folder) { return folder.ends_with("-packages"); }

void AddFolder(const std::string& path, PythonEnv& env) {
  const auto real = RealPath(path);
  if (real.ok() && !Contains(env.folders, *real)) env.folders.push_back(*real);
}

void AskInterpreter(const Variables& variables, PythonEnv& env) {
  const auto ran = RunIn(env.program, "doctor/describe_env.py", {}, variables);
  for (string_view line : Strings(absl::StrSplit(ran.value_or(Finished()).output, '\n'))) {
    const report::Report said = ParseReport(line).value_or(report::Report());
    if (said.has_interpreter()) env.version = said.interpreter().version();
    if (said.has_import_path()) AddFolder(said.import_path(), env);
    // A version manager's shim is not in the prefix of the Python that it starts.
    if (said.has_prefix() && !Exists(JoinPath(env.prefix, "lib"))) env.prefix = said.prefix();
  }
}

void ReadTorch(PythonEnv& env) {
  // A venv over a stack takes torch from the stack, which is last on its path.
  Strings folders = env.folders;
  if (Exists(JoinPath(env.prefix, "mlstack-venv.json"))) std::ranges::reverse(folders);
  const auto first = std::ranges::find_if(folders, [](const std::string& folder) {
    return Exists(JoinPath(folder, "torch/__init__.py")) ||
           Exists(JoinPath(folder, "torch/version.py"));
  });
  if (first == folders.end()) return;
  env.torch = JoinPath(*first, "torch");
  const std::string text = SmallText(JoinPath(env.torch, "version.py"));
  for (const auto& [name, field] : {std::pair{"hip", &env.hip}, {"cuda", &env.cuda}}) {
    if (std::string value;
        RE2::PartialMatch(text, StrCat("(?m)^", name, R"(\b[^=\n]*=\s*['"]([^'"]+))"), &value))
      *field = value;
  }
}

std::string InterpreterAt(const std::string& path, const Variables& variables) {
  std::error_code error;
  const std::string* search = Find(variables, "PATH");
  std::string program =
      absl::StrContains(path, '/') || Exists(path)
          ? std::filesystem::absolute(path, error).lexically_normal().string()
          : FindProgram(path, search != nullptr ? *search : kSystemPath).value_or("");
  if (!std::filesystem::is_directory(program, error)) return program;
  const std::string usual = JoinPath(program, "bin/python3");
  return ReadLink(usual) || Exists(usual) ? usual : JoinPath(program, "bin/python");
}

}  // namespace

std::string SmallText(const std::string& path) {
  UniqueFd owner;
  return OpenSpan(path, owner).value_or(FileSpan()).Read(0, size_t{1} << 20U);
}

Strings SiteFoldersBelow(const std::string& prefix) {
  Strings folders;
  for (const std::string& name : ListDir(JoinPath(prefix, "lib"))) {
    std::string folder = JoinPath(prefix, "lib", name, "site-packages");
    if (name.starts_with("python3") && Exists(folder)) folders.push_back(std::move(folder));
  }
  return folders;
}

std::map<std::string, InstalledPackage> PackagesIn(const std::string& folder) {
  static const RE2 kInfo(R"(([^-~]+)-([^-]+)(?:-py.*)?\.(?:dist|egg)-info)");
  std::map<std::string, InstalledPackage> packages;
  for (const std::string& entry : ListDir(folder)) {
    std::string name;
    InstalledPackage package{.info = JoinPath(folder, entry)};
    if (!RE2::FullMatch(entry, kInfo, &name, &package.version)) continue;
    if (absl::StrContains(Folded(name), "torch") || Folded(name) == "xformers" ||
        Folded(name) == "vllm") {
      package.requires_dist =
          MetadataValues(SmallText(JoinPath(package.info, "METADATA")), "Requires-Dist");
    }
    packages.emplace(NormalName(name), std::move(package));
  }
  return packages;
}

bool PythonEnv::has_rocm_torch() const {
  const InstalledPackage* package = Find(packages, "torch");
  return hip || (!cuda && package != nullptr && absl::StrContains(package->version, "rocm"));
}

bool PythonEnv::Holds(const std::string& path) const {
  return std::ranges::any_of(folders, [&](const std::string& folder) {
    return IsSiteFolder(folder) && IsWithin(path, folder);
  });
}

StatusOr<Finished> RunIn(const std::string& python, string_view script, const Strings& arguments,
                         const Variables& variables) {
  Strings argv = {python, "-B", "-c", std::string(ClientScripts().at(script))};
  argv.insert(argv.end(), arguments.begin(), arguments.end());
  // A .pth file can hang before the script has begun.
  if (const auto timeout = FindProgram("timeout", kSystemPath))
    argv.insert(argv.begin(), {*timeout, "-sKILL", "30"});
  const PathOwner owner = OwnerOf(python);
  // Root must not run a missing path, since a user could put a program there first.
  if (owner.missing) return Failure(Reason::kNotFound, StrCat(python, " is gone"));
  // The arguments name libraries to load. A user's code gets neither root's terminal nor its
  // tokens.
  std::optional<Finished> finished;
  RETURN_IF_ERROR(RunAs(owner.user ? owner.user : FirstOwner(arguments), [&]() -> Status {
    const bool other = ActsForAnother();
    ASSIGN_OR_RETURN(finished,
                     RunAndCapture({.argv = argv,
                                    .environment = other ? Shareable(variables) : variables,
                                    .new_session = other}));
    return absl::OkStatus();
  }));
  return *std::move(finished);
}

Strings SourcesOfCode(const std::string& path, const Variables& variables) {
  const std::string program = InterpreterAt(path, variables);
  const std::string prefix = ParentOf(ParentOf(program));
  Strings places = {program, JoinPath(prefix, "pyvenv.cfg")};
  for (const std::string& folder : SiteFoldersBelow(prefix)) {
    places.push_back(folder);
    for (const std::string& name : ListDir(folder)) {
      places.push_back(JoinPath(folder, name));
      if (!name.ends_with(".pth")) continue;
      for (const string_view line : Strings(absl::StrSplit(SmallText(places.back()), '\n'))) {
        if (absl::StartsWith(line, "/")) places.emplace_back(line);
      }
    }
  }
  for (const char* name : {"PYTHONHOME", "PYTHONPATH", "PYTHONUSERBASE", "PYTHONPYCACHEPREFIX",
                           "LD_LIBRARY_PATH", "LD_PRELOAD"}) {
    const std::string* value = Find(variables, name);
    if (value == nullptr || value->empty()) continue;
    // An empty entry is the current folder.
    for (const string_view entry : absl::StrSplit(*value, ':'))
      places.emplace_back(entry.empty() ? "." : entry);
  }
  return places;
}

StatusOr<PythonEnv> ReadPythonEnv(const std::string& path, const Variables& variables) {
  PythonEnv env;
  env.program = InterpreterAt(path, variables);
  if (!Exists(env.program) && !ReadLink(env.program)) {
    return BadInput(StrCat("there is no Python at ", path),
                    "give an interpreter, or the folder of a venv or a conda environment");
  }
  env.prefix = ParentOf(ParentOf(env.program));
  AskInterpreter(variables, env);
  // What is installed can be read even when the interpreter is gone.
  if (std::ranges::none_of(env.folders, [&](const std::string& folder) {
        return IsWithin(folder, RealPath(env.prefix).value_or("/"));
      })) {
    for (const std::string& folder : SiteFoldersBelow(env.prefix)) AddFolder(folder, env);
  }
  if (env.folders.empty())
    return BadInput(StrCat(path, " is not a Python that runs"),
                    "give an interpreter, or the folder of a venv or a conda environment");
  for (const std::string& folder : env.folders) {
    env.packages.merge(PackagesIn(folder));
    if (!IsSiteFolder(folder)) continue;
    ForEachFile(folder, [&](const std::string& file, string_view name) {
      if (MayHoldKernels(name))
        env.native_files[file.substr(0, file.find('/', folder.size() + 1))].push_back(file);
    });
  }
  ReadTorch(env);
  return env;
}

}  // namespace mlstack
