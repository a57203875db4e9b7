// Doctor's checks for an environment that is a stack, or a venv over a stack.
#pragma once

#include "client/doctor/examination.h"

namespace mlstack {

// Judges by the version, since PyPI accepts no version with a local part such as +rocm7.2.
bool IsFromPypi(const InstalledPackage& package);

// Reports packages that were installed over the stack's own, and makes all later fixes use
// mlstack's commands. Returns the environment as its programs see it.
PythonEnv ExamineOverStack(Examination& exam);

}  // namespace mlstack
