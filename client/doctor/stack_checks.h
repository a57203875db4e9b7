#pragma once

#include "client/doctor/exam.h"

namespace mlstack {

// Going by its version, since PyPI takes none with a local part such as +rocm7.2.
bool IsFromPypi(const InstalledPackage& package);

// Names what has been installed over the packages of the stack that the environment is or is over,
// and has all fixes go through mlstack. Returns the environment as its programs get it.
PythonEnv ExamineOverStack(Exam& exam);

}  // namespace mlstack
