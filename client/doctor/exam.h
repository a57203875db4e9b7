#pragma once

#include "client/doctor/notebook.h"
#include "client/doctor/python_env.h"
#include "client/doctor/visibility.h"
#include "common/base/files.h"
#include "common/rocm/kfd.h"

namespace mlstack {

// What the parts of one examination share. They run as the caller, and only read.
struct Exam {
  const v1::Rules& rules;
  Notebook& book;
  // The caller's, and over a stack those that mlstack adds.
  Variables variables;
  std::vector<KfdNode> nodes;
  RuntimeGpus gpus;
  // Null if there is no Python to examine.
  const PythonEnv* env = nullptr;
  bool over_a_stack = false;
  // Where to look for ROCm before the usual places.
  Strings rocm_folders;
  // Those that torch has kernels for, once that is known.
  std::optional<Strings> torch_targets;

  // A path of the machine, below the daemon's sysroot.
  std::string At(string_view path) const { return JoinPath(rules.sysroot(), path); }
  // The same path as the machine names it.
  std::string Shown(const std::string& path) const;
  std::string Variable(const std::string& name) const;
};

RuntimeGpus ListRuntimeGpus(const v1::Rules& rules, const std::vector<KfdNode>& nodes);

void ExamineDriver(Exam& exam);
void ExamineAccess(Exam& exam);
void ExaminePlatform(Exam& exam);
void ExaminePackages(Exam& exam);
void ExamineKernels(Exam& exam);
void ExamineLibraries(Exam& exam);
void ExamineCaches(Exam& exam);
void ExamineVariables(Exam& exam);
void ExamineDrift(Exam& exam);

// Runs them all, the gravest kind first. Without an environment it starts no other program.
void Examine(Exam& exam);

}  // namespace mlstack
