// Checks GPU overrides, device masks, and the harmful variables that online guides recommend.

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_replace.h>

#include "client/doctor/examination.h"
#include "client/doctor/origins.h"
#include "gpu/target_id.h"

namespace mlstack {
namespace {

class VariableChecks {
 public:
  explicit VariableChecks(Examination& exam)
      : exam_(exam), variables_(exam.variables), visible_(Visible(exam.gpus, variables_)) {}

  // Notes which devices the masks and overrides leave, if any of those is set.
  void NoteDevices() {
    const auto has_a_say = [](const auto& variable) {
      return IsOverride(variable.first) || IsMask(variable.first);
    };
    if (exam_.gpus.empty() || std::ranges::none_of(variables_, has_a_say)) return;
    const RuntimeGpus devices =
        HipDevices(exam_.gpus, variables_, SortedKeys(exam_.rules.target()));
    if (devices.empty()) exam_.findings.Note("HIP devices", "the masks and overrides leave none");
    for (size_t i = 0; i < devices.size(); ++i) {
      exam_.findings.Note(StrCat("HIP device ", i),
                          StrCat(devices[i].place, ", as ", PosesAs(devices[i], variables_)));
    }
  }

  void Overrides() {
    for (const auto& [name, value] : variables_) {
      if (!IsOverride(name)) continue;
      if (const std::string wrong = WhatIsWrong(name, value); !wrong.empty()) {
        Blame("wrong-hsa-override", {name}, wrong, {{"override", ShellWord(name)}});
      }
    }
  }

  void Masks() {
    if (exam_.gpus.empty()) return;
    const RuntimeGpus first = Masked(exam_.gpus, variables_, kRocrMask);
    const std::string second = SecondMask(variables_);
    const bool stacked = variables_.contains(kRocrMask) && variables_.contains(second);
    const auto blame = [&](const Strings& names, string_view why) {
      Blame("visible-devices-conflict", names, why, {{"mask", names.back()}});
    };
    if (Misspelt(kRocrMask, exam_.gpus) || Misspelt(second, first)) return;
    if (first.empty()) return blame({kRocrMask}, "it leaves no GPU");
    if (stacked &&
        std::cmp_greater_equal(std::ranges::count(exam_.Variable(second), ','), visible_.size())) {
      return blame({kRocrMask, second},
                   StrCat("the first leaves ", Counted(first.size(), "GPU"),
                          ", numbered from 0 again, and the second then leaves ", visible_.size()));
    }
    if (visible_.empty()) return blame({second}, "it leaves no GPU");
    if (second == kHipMask && variables_.contains(kCudaMask) &&
        exam_.Variable(kCudaMask) != exam_.Variable(kHipMask) &&
        exam_.rules.machine().other_gpus().empty()) {
      blame({kHipMask, kCudaMask}, "HIP ignores the second, and vLLM refuses two that differ");
    }
  }

  void IntegratedGpu() {
    const RuntimeGpus cards = Preferred(exam_.gpus);
    const auto integrated = std::ranges::find_if(visible_, &RuntimeGpu::integrated);
    if (integrated == visible_.end() || cards[0].integrated) return;
    Strings indexes;
    for (const RuntimeGpu& card : cards) indexes.push_back(StrCat(card.index));
    const std::string mask = absl::StrJoin(indexes, ",");
    exam_.findings.Fill("index", mask);
    const std::string seen =
        StrCat("programs see ", integrated->name, " as GPU ", integrated - visible_.begin());
    exam_.findings.AddTrait("igpu-beside-card",
                            StrCat(seen, ", and the machine has ", cards[0].name));
    const bool lacks_kernels =
        exam_.torch_targets && !AnyRunsOn(*exam_.torch_targets, integrated->gfx);
    Strings masks = ToStrings(kMasks);
    std::erase_if(masks, [&](const std::string& name) { return !variables_.contains(name); });
    if (visible_.size() == 1) {
      AddFirstCommand(Blame("igpu-selected", masks, StrCat(seen, ", and not ", cards[0].name), {}),
                      "unset " + absl::StrJoin(masks, " "));
    } else if (lacks_kernels) {
      v1::Finding& finding =
          exam_.findings.Add("igpu-selected", StrCat(seen, ", and torch has no kernels for it"));
      if (!masks.empty()) return AddFirstCommand(finding, "unset " + absl::StrJoin(masks, " "));
      AddFix(finding, v1::FILE_FIX_KIND_ADD_LINE, OwnStartUpFile(variables_),
             StrCat("export ", kRocrMask, "=", mask));
    }
  }

  void KnownBad() {
    for (const std::string& id : SortedKeys(exam_.rules.bad_variable())) {
      const v1::BadVariable& rule = exam_.rules.bad_variable().at(id);
      const std::string* value = Find(variables_, rule.name());
      if (value == nullptr || !(rule.value().empty() || RE2::FullMatch(*value, rule.value())))
        continue;
      // A variable with its own diagnosis is never disabled: the rest of a search path is still
      // needed, and only the user knows whether a workaround is.
      Blame(rule.diagnosis().empty() ? "harmful-variable" : rule.diagnosis(), {rule.name()},
            rule.why(), {{"variable", ShellWord(rule.name())}}, rule.diagnosis().empty());
    }
  }

  // Reports the variables that are harmful only in some circumstances.
  void Stale() {
    const auto blame = [&](const Strings& names, string_view why) {
      Blame("harmful-variable", names, why, {{"variable", names.back()}});
    };
    for (const char* name : {"ROCM_PATH", "ROCM_HOME", "HIP_PATH", "HSA_TOOLS_LIB"}) {
      const std::string path = exam_.Variable(name);
      if (path.starts_with('/') && !absl::StrContains(path, ' ') && !Exists(path) &&
          !Exists(exam_.At(path)))
        blame({name}, "there is nothing at that path");
    }
    Strings allocators = {"PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_HIP_ALLOC_CONF",
                          "PYTORCH_ALLOC_CONF"};
    std::erase_if(allocators, [&](const std::string& name) { return !variables_.contains(name); });
    if (allocators.size() > 1 && exam_.Variable(allocators[0]) != exam_.Variable(allocators.back()))
      blame(allocators, "torch reads only one of them");
    const auto is_listed = [&](const char* name) {
      return std::ranges::any_of(exam_.gpus, [&](const RuntimeGpu& gpu) {
        return absl::StrContains(exam_.Variable(name), gpu.gfx) ||
               absl::StrContains(exam_.Variable(name), PosesAs(gpu, variables_));
      });
    };
    for (const char* name : {"PYTORCH_ROCM_ARCH", "GPU_ARCHS", "GPU_TARGETS"}) {
      const std::string list = exam_.Variable(name);
      if (!exam_.gpus.empty() && list.starts_with("gfx") && !absl::StrContains(list, "generic") &&
          !is_listed(name))
        blame({name}, "what is built here will run on no GPU of this machine");
    }
    constexpr char kLegacyIpc[] = "HSA_ENABLE_IPC_MODE_LEGACY";
    if (exam_.Variable(kLegacyIpc) == "1" && !exam_.gpus.empty() &&
        !Exists(exam_.At("sys/module/amdgpu/version"))) {
      Blame("rccl-ipc-handle", {kLegacyIpc},
            "this is the kernel's own amdgpu, which has only the newer way", {});
    }
  }

 private:
  // Reports a mask that would leave more GPUs without its blanks, empty entries or leading zeros.
  bool Misspelt(const std::string& mask, const RuntimeGpus& gpus) {
    const std::string plain = PlainMask(exam_.Variable(mask));
    const size_t left = Masked(gpus, variables_, mask).size();
    const size_t meant = Masked(gpus, {{mask, plain}}, mask).size();
    if (left >= meant) return false;
    Blame("misspelt-device-mask", {mask},
          StrCat("it leaves ", Counted(left, "GPU"), ", and ", plain, " would leave ", meant),
          {{"mask", mask}, {"value", ShellWord(plain)}}, false);
    return true;
  }

  bool CanPoseAs(const std::string& gfx, const std::string& target) const {
    const auto relative = [&](const std::string& name) {
      const v1::TargetFacts* facts = Find(exam_.rules.target(), name);
      return facts != nullptr && facts->has_runs_as() ? facts->runs_as() : name;
    };
    return relative(relative(gfx)) == relative(relative(target));
  }

  std::string WhatIsWrong(const std::string& name, const std::string& value) const {
    const auto target = TargetOfOverride(value);
    if (!target)
      return StrCat(value.empty() ? "an empty value counts as set" : "it is not of the form 10.3.0",
                    ", and leaves the runtime no GPU");
    const auto is_its = [&](const RuntimeGpu& gpu) { return OverrideFor(gpu, variables_) == name; };
    if (name != kOverride && !exam_.gpus.empty() && std::ranges::none_of(exam_.gpus, is_its)) {
      return StrCat("no GPU has that node number: the first has ", exam_.gpus[0].node);
    }
    for (const RuntimeGpu& gpu : Preferred(visible_)) {
      if (!is_its(gpu) || gpu.gfx.empty() || gpu.gfx == *target) continue;
      const std::string poses = StrCat("it makes ", gpu.name, " pose as ", *target);
      if (!CanPoseAs(gpu.gfx, *target)) return StrCat(poses, ", whose code it cannot run");
      if (exam_.torch_targets && AnyRunsOn(*exam_.torch_targets, gpu.gfx))
        return StrCat(poses, ", though torch has kernels for the card itself");
    }
    return "";
  }

  // A line that sets another value must be in a branch or a function that did not run.
  static bool IsTheSource(const Place& place, const std::string& value) {
    const std::string bare = absl::StrReplaceAll(place.line, {{"\"", ""}, {"'", ""}});
    const std::string code(absl::StripTrailingAsciiWhitespace(bare.substr(0, bare.find(" #"))));
    const auto continued = LinesMatching({place.file}, RE2(R"(.*\\)", RE2::Latin1));
    return std::ranges::count(continued, place.number - 1, &Place::number) == 0 &&
           (code.ends_with("=" + value) || (!value.empty() && code.ends_with(" " + value)));
  }

  // Adds a finding about these variables, which advises removing the last of them.
  v1::Finding& Blame(const std::string& diagnosis, const Strings& names, string_view why,
                     const Blanks& blanks, bool may_disable = true) {
    if (!files_) files_ = StartUpFiles(exam_.rules.sysroot(), variables_);
    Strings settings;
    std::string where;
    std::vector<Place> places;
    for (const std::string& name : names) {
      settings.push_back(StrCat(name, "=", ShellWord(OneLine(exam_.Variable(name), 200))));
      places = LinesThatSet(*files_, name);
      for (const Place& place : places)
        absl::StrAppend(&where, "\n", name, " is set in ", exam_.Shown(place.file), ":",
                        place.number);
      if (places.empty())
        absl::StrAppend(
            &where, "\nno start-up file sets ", name,
            ": it comes from a launcher, an image, or a shell that is older than an edit");
    }
    v1::Finding& finding = exam_.findings.Add(
        diagnosis, StrCat(absl::StrJoin(settings, " and "), ": ", why, where), blanks);
    for (const Place& place : places) {
      if (!may_disable || !OnlySets(place.line, names.back()) ||
          !IsTheSource(place, exam_.Variable(names.back())))
        continue;
      const bool writable = ::access(place.file.c_str(), W_OK) == 0;
      AddFirstCommand(finding, StrCat(writable ? "" : "sudo ", "sed -i --follow-symlinks '",
                                      place.number, "s/^/", DisabledPrefix(place), "/' ",
                                      ShellWord(exam_.Shown(place.file))));
      if (writable) AddFix(finding, v1::FILE_FIX_KIND_DISABLE_LINE, place.file, place.line);
    }
    return finding;
  }

  Examination& exam_;
  const Variables& variables_;
  const RuntimeGpus visible_;
  std::optional<Strings> files_;
};

}  // namespace

void ExamineVariables(Examination& exam) {
  VariableChecks variables(exam);
  variables.NoteDevices();
  variables.Overrides();
  variables.Masks();
  variables.IntegratedGpu();
  variables.KnownBad();
  variables.Stale();
}

}  // namespace mlstack
