// Checks by their metadata that the installed packages belong together.

#include <absl/strings/match.h>
#include <re2/re2.h>

#include "client/doctor/stack_checks.h"
#include "common/python/requirement.h"
#include "gpu/elf_file.h"

namespace mlstack {
namespace {

class PackageChecks {
 public:
  PackageChecks(Examination& exam, const PythonEnv& env)
      : exam_(exam), env_(env), rules_(exam.rules), torch_(Find(env_.packages, "torch")) {}

  void Torch() {
    const v1::Machine& machine = rules_.machine();
    exam_.findings.Note(
        "python",
        StrCat(env_.program, ", ", env_.version.empty() ? "which does not run" : env_.version));
    if (env_.version.empty())
      exam_.findings.Add("python-gone", StrCat(env_.program, " cannot be started"));
    if (torch_ == nullptr && env_.torch.empty()) {
      exam_.findings.Note("torch", "it is not installed");
      // The system's own Python is rarely the one that is meant for torch.
      if (machine.gpus().empty() || env_.version.empty() || env_.prefix.starts_with("/usr") ||
          Satisfies(env_.version, rules_.libraries().pythons()))
        return;
      exam_.findings.Add("unsupported-python",
                         StrCat("this is Python ", env_.version, ", and ROCm's torch exists for ",
                                rules_.libraries().pythons()));
      return;
    }
    const bool for_cuda = env_.cuda || !Named(rules_.cuda_packages()).empty();
    const std::string build = env_.has_rocm_torch() ? "ROCm" : for_cuda ? "CUDA" : "the CPU";
    const std::string version = torch_ != nullptr ? torch_->version : "of no known version";
    exam_.findings.Note("torch", StrCat(version, ", for ", build));
    if (env_.has_rocm_torch())
      exam_.findings.AddTrait("rocm-torch", StrCat("torch ", version, " is built for ROCm"));
    if (env_.has_rocm_torch() || machine.gpus().empty() || (for_cuda && HasNvidiaGpu())) return;
    exam_.findings.Add("cuda-torch-on-amd",
                       StrCat("torch ", version, " in ", env_.prefix, " is built for ", build,
                              ", and this machine has the ", machine.gpus(0).name()));
  }

  // CUDA packages are no fault if a CUDA torch needs them, or if the machine has an NVIDIA GPU.
  void CudaPackages() {
    const bool has_torch = torch_ != nullptr || !env_.torch.empty();
    const bool for_rocm = has_torch ? env_.has_rocm_torch() : !rules_.machine().gpus().empty();
    if (!for_rocm || (HasNvidiaGpu() && !exam_.over_a_stack)) return;
    Strings names;
    Strings versions;
    for (const auto& [name, package] : env_.packages) {
      const bool only_cuda =
          MatchesAny(name, rules_.cuda_packages()) && !MatchesAny(name, rules_.harmless_packages());
      const bool cuda_build = RE2::PartialMatch(package.version, R"(\+cu(da)?\d)") ||
                              (MatchesAny(name, rules_.cuda_on_pypi_packages()) &&
                               IsFromPypi(package) && NeedsCudaRuntime(name));
      if (!only_cuda && (!cuda_build || MatchesAny(name, rules_.core_packages()))) continue;
      names.push_back(name);
      versions.push_back(Versioned(name));
    }
    if (!names.empty())
      exam_.findings.Add("cuda-only-package",
                         StrCat(env_.prefix, " has these, built for CUDA: ", Commas(versions)),
                         {{"packages", ShellWords(names)}});
  }

  void Placeholders() {
    for (const auto& [name, package] : env_.packages) {
      if (IsPlaceholder(name))
        exam_.findings.Add("placeholder-package", StrCat(Versioned(name), " is not AMD's package"),
                           {{"packages", ShellWord(name)}});
    }
  }

  void Stamps() {
    std::map<std::string, std::string> example_of;
    for (const std::string& name : Named(rules_.core_packages())) {
      if (const std::string stamp = Stamp(name); !stamp.empty()) example_of.emplace(stamp, name);
    }
    // pytorch.org names only the series: its 7.14 goes with any 7.14.x.
    std::erase_if(example_of, [stamps = SortedKeys(example_of)](const auto& entry) {
      return std::ranges::any_of(
          stamps, [&](const std::string& other) { return other.starts_with(entry.first + "."); });
    });
    if (example_of.size() < 2) return;
    Strings examples;
    for (const auto& [stamp, name] : example_of) examples.push_back(Versioned(name));
    exam_.findings.Add("mixed-nightly-stamps",
                       StrCat("these are from different ROCm builds: ", Commas(examples)));
  }

  void Companions() {
    if (torch_ == nullptr) return;
    const std::string series = Version::Parse(torch_->version).value_or(Version()).Series();
    for (const auto& [name, package] : env_.packages) {
      std::string why;
      // Only an exact requirement counts. A range merely lists the versions that the package has
      // tried.
      for (const std::string& text : package.requires_dist) {
        if (!absl::StrContains(text, "==")) continue;
        const auto need = absl::StrContains(text, ';') ? std::nullopt : Requirement::Parse(text);
        const auto version = Version::Parse(torch_->version);
        if (need && need->name == "torch" && version && !need->specifier.Allows(*version))
          why = StrCat("it requires ", text);
      }
      for (const v1::Companion& pair : rules_.companions()) {
        if (pair.package() != name) continue;
        if (pair.torch() == series && !Satisfies(package.version, pair.versions()))
          why = StrCat("that torch goes with ", name, pair.versions());
        if (why.empty() && !Stamp("torch").empty() && Stamp(name).empty())
          why = "it is not a ROCm build";
      }
      if (!why.empty())
        exam_.findings.Add("torch-companion-mismatch", StrCat(Versioned(name), " does not go with ",
                                                              Versioned("torch"), ": ", why));
    }
  }

  void Rivals() {
    for (const auto& [patterns, diagnosis] :
         {std::pair{&rules_.triton_packages(), "two-tritons"},
          {&rules_.libraries().onnxruntimes(), "two-onnxruntimes"}}) {
      const Strings names = Named(*patterns);
      if (names.size() < 2) continue;
      const auto for_rocm = std::ranges::find_if(
          names, [](const std::string& name) { return absl::StrContains(name, "rocm"); });
      std::string wanted = for_rocm != names.end() ? *for_rocm : names.back();
      for (const std::string& text : torch_ != nullptr ? torch_->requires_dist : Strings()) {
        if (Contains(names, RequiredName(text))) wanted = text.substr(0, text.find(';'));
      }
      Strings versions;
      for (const std::string& name : names) versions.push_back(Versioned(name));
      exam_.findings.Add(
          diagnosis, StrCat(absl::StrJoin(versions, " and "), " are both installed"),
          {{"packages", absl::StrJoin(names, " ")}, {"requirement", ShellWord(wanted)}});
    }
  }

  void DeviceWheels() {
    if (torch_ == nullptr) return;
    bool split = false;
    Strings offered;
    for (const std::string& text : torch_->requires_dist) offered.push_back(RequiredName(text));
    Strings have;
    for (const auto& [gfx, facts] : rules_.target()) {
      const v1::WheelNames* wheels = Find(facts.device_wheels(), "torch");
      if (wheels == nullptr || wheels->items().empty()) continue;
      if (env_.packages.contains(wheels->items(0)) && !IsPlaceholder(wheels->items(0)))
        have.push_back(gfx);
      split |= Contains(offered, wheels->items(0));
    }
    // pytorch.org's torch needs rocm-sdk-core too, but has its kernels inside.
    split |= !have.empty() ||
             (env_.packages.contains("rocm-bootstrap") && env_.packages.contains("rocm-sdk-core"));
    if (!split) return;
    exam_.torch_targets = have;
    for (const RuntimeGpu& gpu : Preferred(Visible(exam_.gpus, exam_.variables))) {
      const bool poses = Contains(have, PosesAs(gpu, exam_.variables)) && !Contains(have, gpu.gfx);
      MissingWheels(gpu, poses ? PosesAs(gpu, exam_.variables) : gpu.gfx, offered);
    }
  }

  void Bitsandbytes() {
    const InstalledPackage* package = Find(env_.packages, "bitsandbytes");
    int major = 0;
    int minor = 0;
    if (package == nullptr || !env_.hip ||
        !RE2::PartialMatch(*env_.hip, R"(^(\d+)\.(\d+))", &major, &minor))
      return;
    Strings files = ListDir(JoinPath(ParentOf(package->info), "bitsandbytes"));
    std::erase_if(files, [](const std::string& file) {
      return !file.starts_with("libbitsandbytes_rocm") && !file.starts_with("libbitsandbytes_hip");
    });
    // From 0.50, bitsandbytes falls back within a major version of ROCm. Earlier releases read 7.14
    // as 8.4.
    const bool lenient = Satisfies(package->version, ">=0.50.0.dev0");
    const std::string chosen = exam_.Variable("BNB_ROCM_VERSION");
    const std::string stem =
        StrCat("libbitsandbytes_rocm", !chosen.empty() ? chosen + ".so"
                                       : lenient       ? StrCat(major)
                                                       : StrCat(major * 10 + minor, ".so"));
    if (std::ranges::any_of(files, [&](const std::string& file) {
          return file.starts_with(stem) || absl::StrContains(file, "_hip");
        }))
      return;
    exam_.findings.Add("bitsandbytes-missing-binary",
                       StrCat(Versioned("bitsandbytes"), " looks for ", stem,
                              stem.ends_with(".so") ? "" : "*.so", " under HIP ", *env_.hip,
                              ", and has ", files.empty() ? "none for ROCm" : Commas(files)));
  }

  // Makes the suggested commands use the index that this torch came from.
  void FillIndex() {
    const std::string stamp = torch_ != nullptr ? Stamp("torch") : "";
    if (stamp.empty()) return FillSet();
    exam_.findings.Fill("torch", ShellWord("torch==" + torch_->version));
    const bool nightly = RE2::PartialMatch(stamp, R"([a-z]\d{8})");
    const Strings channels = SortedKeys(rules_.channel());
    const auto exact = std::ranges::find_if(
        channels, [&](const std::string& id) { return rules_.channel().at(id).rocm() == stamp; });
    // The channel's index is a site's mirror, or the site's own.
    if (exact != channels.end() &&
        !rules_.channel().at(*exact).index().starts_with(PhraseOf("pytorch_org_index"))) {
      exam_.findings.Fill("torch_index", ShellWord(rules_.channel().at(*exact).index()));
    } else if (std::ranges::count(stamp, '.') == 1) {
      exam_.findings.Fill("torch_index", StrCat(PhraseOf("pytorch_org_index"), stamp));
    } else {
      exam_.findings.Fill("torch_index", PhraseOf(nightly ? "amd_nightly_index" : "amd_index"));
    }
  }

 private:
  // Only AMD's index has kernels for every current card.
  void FillSet() {
    const RuntimeGpus gpus = Preferred(exam_.gpus);
    const v1::TargetFacts* facts = gpus.empty() ? nullptr : Find(rules_.target(), gpus[0].gfx);
    if (facts == nullptr) return;
    std::string index = PhraseOf("amd_index_" + gpus[0].gfx);
    if (index.empty() && gpus[0].gfx.starts_with("gfx1")) index = PhraseOf("amd_index");
    if (index.empty()) return;
    const std::string extra = StrCat("[device-", gpus[0].gfx, "]");
    exam_.findings.Fill("rocm_set", StrCat("--index-url ", index, " ", ShellWord("torch" + extra),
                                           " ", ShellWord("torchvision" + extra), " torchaudio"));
  }

  std::string PhraseOf(const std::string& name) const {
    const v1::Phrase* phrase = Find(rules_.phrase(), name);
    const std::string* words = phrase != nullptr ? Find(phrase->on(), "default") : nullptr;
    return words != nullptr ? exam_.findings.Expand(*words) : "";
  }

  bool HasNvidiaGpu() const {
    return std::ranges::count(rules_.machine().other_gpus(), "0x10de", &v1::OtherGpu::vendor_id) >
           0;
  }

  // Reads the package's libraries, since the name and version do not tell a CUDA build from
  // another.
  bool NeedsCudaRuntime(const std::string& name) const {
    static const RE2 kCuda(R"(lib(cudart|nvrtc|c10_cuda|torch_cuda)\.so.*)");
    const Strings* files =
        Find(env_.native_files, JoinPath(ParentOf(env_.packages.at(name).info), name));
    return files != nullptr && std::ranges::any_of(*files, [](const std::string& file) {
             return std::ranges::any_of(
                 ReadElf(file).value_or(ElfFile()).needed,
                 [](const std::string& library) { return RE2::FullMatch(library, kCuda); });
           });
  }

  void MissingWheels(const RuntimeGpu& gpu, const std::string& gfx, const Strings& offered) {
    const v1::TargetFacts* facts = Find(rules_.target(), gfx);
    if (facts == nullptr) return;
    Strings missing;
    std::string requirements;
    for (const std::string& owner : SortedKeys(facts->device_wheels())) {
      if (!env_.packages.contains(owner)) continue;
      const auto& wheels = facts->device_wheels().at(owner).items();
      // Not every build has a wheel for the GPU's family.
      const auto lacks = [&](const std::string& name) {
        return (name == wheels[0] || Contains(offered, name)) &&
               (!env_.packages.contains(name) || IsPlaceholder(name));
      };
      if (std::ranges::none_of(wheels, lacks)) continue;
      std::ranges::copy_if(wheels, std::back_inserter(missing), lacks);
      absl::StrAppend(
          &requirements, requirements.empty() ? "" : " ",
          ShellWord(StrCat(owner, "[device-", gfx, "]==", env_.packages.at(owner).version)));
    }
    if (!missing.empty())
      exam_.findings.Add(
          "missing-device-wheel",
          StrCat(gpu.name, " needs ", Commas(missing), ", which ", env_.prefix, " lacks"),
          {{"requirement", requirements}});
  }

  template <typename Patterns>
  Strings Named(const Patterns& patterns) const {
    Strings names = SortedKeys(env_.packages);
    std::erase_if(names, [&](const std::string& name) { return !MatchesAny(name, patterns); });
    return names;
  }

  std::string Versioned(const std::string& name) const {
    return StrCat(name, " ", env_.packages.at(name).version);
  }

  bool IsPlaceholder(const std::string& name) const {
    return std::ranges::any_of(rules_.libraries().placeholders(), [&](const std::string& rule) {
      const size_t bound = std::min(rule.find_first_of("<=>"), rule.size());
      return NameMatches(name, rule.substr(0, bound)) &&
             Satisfies(env_.packages.at(name).version, rule.substr(bound));
    });
  }

  std::string Stamp(const std::string& name) const {
    const auto version = Version::Parse(env_.packages.at(name).version);
    return version && !IsPlaceholder(name) ? StampOf(*version, name.starts_with("rocm")) : "";
  }

  Examination& exam_;
  const PythonEnv& env_;
  const v1::Rules& rules_;
  const InstalledPackage* const torch_;
};

}  // namespace

void ExaminePackages(Examination& exam) {
  const PythonEnv env = ExamineOverStack(exam);
  PackageChecks packages(exam, env);
  packages.FillIndex();
  packages.Torch();
  packages.CudaPackages();
  packages.Placeholders();
  packages.Stamps();
  packages.Companions();
  packages.DeviceWheels();
  packages.Rivals();
  packages.Bitsandbytes();
}

}  // namespace mlstack
