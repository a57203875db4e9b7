// Checks which native libraries the environment would get, and whether they load.

#include <absl/strings/match.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <gnu/libc-version.h>
#include <re2/re2.h>

#include <set>

#include "client/doctor/loader.h"
#include "common/python/report.h"
#include "common/python/requirement.h"

namespace mlstack {
namespace {

constexpr char kHipLibrary[] = "libamdhip64";
constexpr char kHsaLibrary[] = "libhsa-runtime64";
constexpr char kCxxLibrary[] = "libstdc++.so.6";

bool IsRocmLibrary(const std::string& name) {
  static const RE2 kName("lib(amdhip64|amd_comgr|hsa-runtime|hip|roc|MIOpen|rccl|migraphx).*");
  return RE2::FullMatch(name, kName);
}

class LibraryChecks {
 public:
  explicit LibraryChecks(Examination& exam) : exam_(exam), env_(*exam.env), loader_(exam) {
    for (const auto& [top, files] : env_.native_files) {
      for (const std::string& file : files) {
        if (!absl::StrContains(BaseName(file), ".so")) continue;
        libraries_.push_back(file);
        // AMD's torch preloads these libraries.
        if (BaseName(top).starts_with("_rocm_sdk") && IsRocmLibrary(BaseName(file)))
          loaded_.emplace(BaseName(file), file);
      }
    }
    for (const char* name : {"libtorch_global_deps.so", "libtorch_hip.so"}) {
      if (env_.has_rocm_torch()) loader_.Load(JoinPath(env_.torch, "lib", name), loaded_);
    }
  }

  void Sources() {
    std::map<std::string, std::string> example_from;
    for (const auto& [name, path] : loaded_) {
      if (!IsRocmLibrary(name)) continue;
      if (path.empty())
        exam_.findings.Add("mixed-rocm-versions",
                           StrCat("torch needs ", name, ", which the loader would not find"));
      if (!path.empty())
        example_from.emplace(env_.Holds(path) ? "the environment" : exam_.Shown(ParentOf(path)),
                             name);
    }
    Strings sources;
    for (const auto& [source, name] : example_from)
      sources.push_back(StrCat(name, " from ", source));
    if (!sources.empty())
      exam_.findings.Note("ROCm", StrCat("torch would load ", absl::StrJoin(sources, ", and ")));
    if (sources.size() > 1)
      exam_.findings.Add("mixed-rocm-versions",
                         StrCat("torch would load ", absl::StrJoin(sources, ", and ")));
    const auto runtime = Loaded(kHipLibrary);
    const InstalledPackage* torch = Find(env_.packages, "torch");
    if (!runtime || env_.Holds(*runtime) || torch == nullptr) return;
    const auto series = [](const std::string& text) {
      return Version::Parse(text.substr(0, text.find('-'))).value_or(Version()).Series();
    };
    const std::string stamp = StampOf(Version::Parse(torch->version).value_or(Version()), false);
    const auto system = ReadValue(JoinPath(ParentOf(ParentOf(*runtime)), ".info/version"));
    if (stamp.empty() || !system || series(stamp) == series(*system)) return;
    exam_.findings.Add("mixed-rocm-versions",
                       StrCat("torch is built for ROCm ", stamp, ", and would load ",
                              exam_.Shown(*runtime), " of ", *system));
  }

  void Extensions() {
    const auto runtime = Loaded(kHipLibrary);
    for (const auto& [top, files] : env_.native_files) {
      const std::string package = NormalName(absl::StripPrefix(BaseName(top), "_"));
      // bitsandbytes has a library for each ROCm, and loads one.
      if (package == "torch" || package == "bitsandbytes" ||
          MatchesAny(package, exam_.rules.libraries().optional_kernels()))
        continue;
      for (const std::string& file : files) {
        const ElfFile* elf = Contains(libraries_, file) ? loader_.Read(file) : nullptr;
        for (const std::string& name : elf != nullptr ? elf->needed : Strings()) {
          if (IsRocmLibrary(name) && !loaded_.contains(name)) JudgeNeed(file, name, runtime);
        }
      }
    }
  }

  void SystemRocm() {
    const auto runtime = Loaded(kHipLibrary);
    if (runtime && env_.Holds(*runtime)) return;
    std::optional<std::string> own;
    std::optional<std::string> distro;
    for (const std::string& folder : loader_.RocmFolders()) {
      std::optional<std::string>& slot = Contains(loader_.distro_folders(), folder) ? distro : own;
      if (!slot) slot = LibraryIn(folder, kHsaLibrary);
    }
    if (!own || !distro || ParentOf(*own) == ParentOf(*distro)) return;
    exam_.findings.Add(
        "distro-rocm-shadows",
        StrCat("there are two runtimes: ", exam_.Shown(*distro), " and ", exam_.Shown(*own)),
        {{"library", ShellWord(exam_.Shown(*distro))}});
  }

  void Wsl() {
    if (!exam_.rules.machine().wsl() || !env_.has_rocm_torch()) return;
    const auto runtime = Loaded(kHsaLibrary) ? Loaded(kHsaLibrary)
                                             : LibraryIn(JoinPath(env_.torch, "lib"), kHsaLibrary);
    if (!runtime) return;
    // A runtime that works under WSL2 holds the name of the library or device through which it
    // reaches the GPU.
    const std::string bytes = ReadFile(*runtime, size_t{64} << 20U).value_or("dxg");
    if (!absl::StrContains(bytes, "librocdxg") && !absl::StrContains(bytes, "libdxcore") &&
        !absl::StrContains(bytes, "/dev/dxg")) {
      exam_.findings.Add("wsl-runtime", StrCat("this is WSL2, and torch loads ", *runtime,
                                               ", which knows only /dev/kfd"));
    } else if (Satisfies(env_.hip.value_or("").substr(0, env_.hip.value_or("").find('-')),
                         ">=7.1,<7.13") &&
               exam_.Variable("HSA_ENABLE_DXG_DETECTION") != "1" &&
               absl::StrContains(bytes, "HSA_ENABLE_DXG_DETECTION")) {
      exam_.findings.Add("wsl-runtime", StrCat("this is WSL2, and HIP ", *env_.hip,
                                               " needs HSA_ENABLE_DXG_DETECTION=1"));
    }
  }

  void CxxRuntime() {
    const std::string conda = JoinPath(env_.prefix, "lib", kCxxLibrary);
    for (const std::string& file : RocmFiles()) {
      const ElfFile* user = loader_.Read(file);
      // conda's Python loads its own C++ library before any wheel asks for one.
      const bool from_conda = Exists(conda) && Exists(JoinPath(env_.prefix, "conda-meta"));
      const auto path = from_conda ? conda : loader_.Resolve(kCxxLibrary, file);
      const ElfFile* provider = path ? loader_.Read(*path) : nullptr;
      for (const std::string& version :
           user != nullptr && provider != nullptr ? user->versions_needed : Strings()) {
        if ((!version.starts_with("GLIBCXX_") && !version.starts_with("CXXABI_")) ||
            Contains(provider->versions_defined, version))
          continue;
        const bool is_system = Contains(loader_.distro_folders(), ParentOf(*path));
        v1::Finding& finding = exam_.findings.Add(
            is_system ? "old-system-libstdcxx" : "conda-libstdcxx",
            StrCat(file, " needs ", version, ", which ", exam_.Shown(*path), " lacks"));
        const auto system = loader_.Resolve(kCxxLibrary, "");
        const ElfFile* newer = system ? loader_.Read(*system) : nullptr;
        if (from_conda && newer != nullptr && Contains(newer->versions_defined, version))
          AddFix(finding, v1::FILE_FIX_KIND_MOVE_ASIDE, conda);
        return;
      }
    }
  }

  void Stacks() {
    Strings files = libraries_;
    std::erase_if(files, [&](const std::string& file) {
      const ElfFile* elf = loader_.Read(file);
      return elf == nullptr || !elf->executable_stack;
    });
    if (files.empty()) return;
    const std::string evidence =
        StrCat("an executable stack is asked for by ", OneLine(Commas(files), 1000));
    if (!GlibcRefusesThem() || absl::StrContains(exam_.Variable("GLIBC_TUNABLES"), "execstack=2")) {
      return exam_.findings.Note("stacks", StrCat(evidence, "; glibc 2.41 will refuse that"));
    }
    const auto quoted = [](std::string* out, const std::string& file) { *out += ShellWord(file); };
    v1::Finding& finding = exam_.findings.Add("executable-stack-glibc", evidence,
                                              {{"library", absl::StrJoin(files, " ", quoted)}});
    for (const std::string& file : files) {
      if (!exam_.over_a_stack && loader_.Read(file)->stack_flags_at)
        AddFix(finding, v1::FILE_FIX_KIND_CLEAR_EXECUTABLE_STACK, file);
    }
  }

  void LoadTest() {
    Strings stems = ToStrings(exam_.rules.libraries().load_order());
    stems.emplace_back("libonnxruntime");
    Strings paths;
    for (const std::string& stem : stems) {
      if (const auto path = Discover(stem); path && loader_.Read(*path) != nullptr)
        paths.push_back(*path);
    }
    if (paths.empty() || env_.version.empty())
      return exam_.findings.Note("load test", "no ROCm library was found to load");
    const Finished ran = RunIn(env_.program, "doctor/load_libraries.py", paths, exam_.variables)
                             .value_or(Finished());
    std::string loading;
    Strings good;
    std::set<std::string> runtimes;
    for (string_view line : absl::StrSplit(ran.output, '\n')) {
      const report::Report said = ParseReport(line).value_or(report::Report());
      if (said.has_loading()) loading = said.loading();
      if (said.has_loaded()) good.push_back(exam_.Shown(std::exchange(loading, "")));
      if (said.has_load_error()) LoadFailed(std::exchange(loading, ""), said.load_error());
      if (BaseName(said.mapped()).starts_with(kHipLibrary)) runtimes.insert(said.mapped());
    }
    if (!loading.empty())
      LoadFailed(loading, StrCat("it crashed or hung, with status ", ran.status));
    if (runtimes.size() > 1)
      exam_.findings.Add("mixed-rocm-versions",
                         StrCat("one process got two HIP runtimes: ", Commas(runtimes)));
    if (!good.empty()) exam_.findings.Note("load test", StrCat("these load: ", Commas(good)));
  }

 private:
  std::optional<std::string> Loaded(const std::string& stem) const {
    for (const auto& [name, path] : loaded_) {
      if (name.starts_with(stem + ".so") && !path.empty()) return path;
    }
    return std::nullopt;
  }

  // An environment with a runtime of its own is not tested with the system's libraries.
  std::optional<std::string> Discover(const std::string& stem) const {
    if (auto path = Loaded(stem)) return path;
    const auto in_env = [&](const std::string& wanted) {
      return std::ranges::find_if(libraries_, [&](const std::string& file) {
        return BaseName(file).starts_with(wanted + ".so");
      });
    };
    if (in_env(stem) != libraries_.end()) return *in_env(stem);
    for (const std::string& folder :
         in_env(kHipLibrary) == libraries_.end() ? loader_.RocmFolders() : Strings()) {
      if (auto path = LibraryIn(folder, stem)) return path;
    }
    return std::nullopt;
  }

  bool Has(const std::string& name) const {
    return std::ranges::any_of(libraries_,
                               [&](const std::string& each) { return BaseName(each) == name; });
  }

  Strings RocmFiles() const {
    Strings files;
    std::ranges::copy_if(libraries_, std::back_inserter(files), [&](const std::string& file) {
      return IsRocmLibrary(BaseName(file)) || ParentOf(file) == JoinPath(env_.torch, "lib");
    });
    for (const auto& [name, path] : loaded_) {
      if (IsRocmLibrary(name) && !env_.Holds(path)) files.push_back(path);
    }
    return files;
  }

  void JudgeNeed(const std::string& file, const std::string& name,
                 const std::optional<std::string>& runtime) {
    const auto found = loader_.Resolve(name, file);
    if (!found && Has(name)) return;
    const bool is_provider = BaseName(file).starts_with("libonnxruntime_providers_");
    const bool is_other_runtime = runtime && name.starts_with(kHipLibrary) && found != runtime;
    if (!is_other_runtime && (found || !is_provider)) return;
    exam_.findings.Add(is_provider ? "onnxruntime-provider-mismatch" : "mixed-rocm-versions",
                       StrCat(file, " needs ", name,
                              found ? " and would get " : ", which the loader would not find",
                              exam_.Shown(found.value_or("")), runtime ? "; torch uses " : "",
                              exam_.Shown(runtime.value_or(""))));
  }

  bool GlibcRefusesThem() {
    const auto path = loader_.Resolve("libc.so.6", "");
    const ElfFile* libc = path ? loader_.Read(*path) : nullptr;
    return libc != nullptr ? Contains(libc->versions_defined, "GLIBC_2.41")
                           : Satisfies(::gnu_get_libc_version(), ">=2.41");
  }

  void LoadFailed(const std::string& path, string_view why) {
    // torch preloads the libraries of its other wheels, so a library that is in one of them is not
    // missing.
    if (std::string lacking;
        RE2::PartialMatch(std::string(why), "^([^/:]+): cannot open shared", &lacking) &&
        Has(lacking))
      return;
    const char* diagnosis = absl::StrContains(why, "executable stack") ? "executable-stack-glibc"
                            : absl::StrContains(why, "libstdc++")      ? "conda-libstdcxx"
                            : absl::StrContains(why, "OrtGetApiBase")
                                ? "onnxruntime-provider-mismatch"
                            : absl::StrContains(why, "undefined symbol") ? "mixed-rocm-versions"
                                                                         : "rocm-library-missing";
    // An earlier check may have reported this already, from the files alone.
    if (absl::StartsWith(diagnosis, "rocm") ||
        std::ranges::count(exam_.findings.result().findings(), diagnosis, &v1::Finding::id) == 0) {
      exam_.findings.Add(diagnosis, StrCat(exam_.Shown(path), " does not load: ", why),
                         {{"library", ShellWord(exam_.Shown(path))}});
    }
  }

  Examination& exam_;
  const PythonEnv& env_;
  Loader loader_;
  Strings libraries_;
  // The libraries that a process has loaded after it imports torch, by name.
  std::map<std::string, std::string> loaded_;
};

}  // namespace

void ExamineLibraries(Examination& exam) {
  LibraryChecks libraries(exam);
  libraries.Wsl();
  libraries.Stacks();
  libraries.CxxRuntime();
  libraries.Sources();
  libraries.Extensions();
  libraries.SystemRocm();
  libraries.LoadTest();
}

}  // namespace mlstack
