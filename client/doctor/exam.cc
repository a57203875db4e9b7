#include "client/doctor/exam.h"

#include <absl/strings/str_format.h>

namespace mlstack {

std::string Exam::Shown(const std::string& path) const {
  const std::string& root = rules.sysroot();
  return root.size() > 1 && IsWithin(path, root) ? path.substr(root.size()) : path;
}

std::string Exam::Variable(const std::string& name) const {
  const std::string* value = Find(variables, name);
  return value != nullptr ? *value : "";
}

RuntimeGpus ListRuntimeGpus(const v1::Rules& rules, const std::vector<KfdNode>& nodes) {
  RuntimeGpus gpus;
  std::map<std::string, uint32_t> partitions;
  for (const KfdNode& node : nodes) {
    const uint32_t partition = partitions[node.pci]++;
    if (!node.hip_index) continue;
    const auto found = std::ranges::find(rules.machine().gpus(), node.pci, &v1::Gpu::pci);
    const v1::Gpu& gpu =
        found != rules.machine().gpus().end() ? *found : v1::Gpu::default_instance();
    const std::string gfx = node.gfx.value_or(gpu.gfx());
    gpus.push_back(
        {.name = StrCat("the ", gpu.name().empty() ? "GPU" : gpu.name(), " (", gfx, ")"),
         .gfx = gfx,
         .integrated = gpu.integrated(),
         .index = *node.hip_index,
         .node = *node.runtime_node,
         .uuid = node.unique_id == 0 ? "" : absl::StrFormat("GPU-%016x", node.unique_id),
         .place = partition == 0 ? node.pci : StrCat(node.pci, ", partition ", partition)});
  }
  return gpus;
}

void ExamineDrift(Exam& exam) {
  const v1::Generation& active = exam.rules.active();
  const Blanks blanks = {{"stack", ShellWord(active.stack())}};
  for (const v1::CheckResult& check : active.checks()) {
    if (check.outcome() == v1::OUTCOME_FAIL) {
      exam.book.Add("stack-check-failed",
                    StrCat("the check of ", check.component(), " failed at ", check.checked()),
                    blanks);
    }
    if (check.passed_on().empty()) continue;
    std::map<std::string, std::array<std::string, 2>> versions;
    for (const v1::NamedVersion& then : check.passed_on())
      versions[then.name()][0] = then.version();
    for (const v1::NamedVersion& now : exam.rules.surroundings())
      versions[now.name()][1] = now.version();
    for (const auto& [name, pair] : versions) {
      if (pair[0] == pair[1]) continue;
      exam.book.Add("stack-drift",
                    StrCat(name, " was ", pair[0].empty() ? "absent" : pair[0], ", and is ",
                           pair[1].empty() ? "absent" : pair[1]),
                    blanks);
    }
  }
}

void Examine(Exam& exam) {
  const RuntimeGpus preferred = Preferred(exam.gpus);
  if (!preferred.empty()) exam.book.Fill("gfx", preferred[0].gfx);
  if (exam.env != nullptr) exam.book.Fill("python", ShellWord(exam.env->program));
  if (exam.rules.has_catalog_problem())
    exam.book.Note("catalog",
                   StrCat("only the built-in rules were used: ", exam.rules.catalog_problem()));
  ExamineDriver(exam);
  ExamineAccess(exam);
  if (exam.env != nullptr) {
    ExaminePackages(exam);
    ExamineKernels(exam);
  }
  ExamineVariables(exam);
  if (exam.env != nullptr) {
    ExamineLibraries(exam);
    ExamineCaches(exam);
  }
  ExaminePlatform(exam);
  ExamineDrift(exam);
}

}  // namespace mlstack
