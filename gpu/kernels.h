// Finds out which GPU targets the kernels in a file or a package were built for.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "common/base/text.h"
#include "mlstack/v1/diagnosis.pb.h"

namespace mlstack {

// Returns nothing if the file holds no kernels. For a damaged file, the result has `problem` set
// and lists the targets found before the damage.
std::optional<v1::KernelFile> InspectFile(const std::string& path);

// Whether a file of this name may hold kernels.
bool MayHoldKernels(string_view name);
// Calls `visit` for each file below `top`. It follows no link, and passes over __pycache__.
void ForEachFile(const std::string& top,
                 const std::function<void(const std::string& path, string_view name)>& visit);

// Reports on those of `paths` that hold kernels. A Tensile folder is reported as one file, with the
// targets that its files' names show.
v1::Inspection InspectFiles(const Strings& paths);

// Returns the targets that a package can run on. If it has a file named in `decisive`, only that
// file counts, since the libraries beside it may have more targets. Returns nothing if no kernels
// can be read, and an empty list if that file's kernels are all in missing archives.
std::optional<Strings> TargetsOf(const v1::Inspection& package, const Strings& decisive);

}  // namespace mlstack
