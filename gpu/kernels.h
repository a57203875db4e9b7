#pragma once

#include <functional>
#include <optional>
#include <string>

#include "common/base/text.h"
#include "mlstack/v1/diagnosis.pb.h"

// Which GPUs a file was built for.

namespace mlstack {

// Absent if it is not a kind of file that holds kernels, or holds none. A damaged one has
// `problem`, and the targets that were found before it.
std::optional<v1::KernelFile> InspectFile(const std::string& path);

// Whether a file of this name may hold kernels.
bool MayHoldKernels(string_view name);
// Calls `visit` for each file below `top`. It follows no link, and passes over __pycache__.
void ForEachFile(const std::string& top,
                 const std::function<void(const std::string& path, string_view name)>& visit);

// Those of `paths` that hold kernels. A Tensile folder counts as one file, by its files' names.
v1::Inspection InspectFiles(const Strings& paths);

// The targets that a package can run on: those of its `decisive` file if that has any, since the
// libraries beside it may have more, and else those of all. Absent if it has no kernels that can be
// read, and empty if they are all in archives that are missing.
std::optional<Strings> TargetsOf(const v1::Inspection& package, const Strings& decisive);

}  // namespace mlstack
