// Builds a generation's venv out of hard links to the packages in the store.
#pragma once

#include <string>
#include <vector>

#include "common/base/text.h"
#include "daemon/base/packages.h"
#include "daemon/store/store.h"

namespace mlstack::store {

// Fills the empty folder `path` with a venv whose files are hard links into the store. Returns
// notices about files that two packages both hold. A package that would overwrite the code of one
// of the `core` packages is refused. A core package's stub kernel archives (see IsStubArchive) are
// left out, with a notice.
StatusOr<Strings> LinkVenv(const std::string& path, const v1::Python& python,
                           const base::Packages& packages, const Store& store, const Strings& core);

// Returns a path such as "lib/python3.12/site-packages".
std::string SiteFolderOf(const v1::Python& python);

// Returns the first lines of a script that runs in `interpreter`.
std::string Shebang(const std::string& interpreter);

// Returns the folder that an interpreter needs to see: its installation prefix.
std::string PrefixOf(const v1::Python& python);

}  // namespace mlstack::store
