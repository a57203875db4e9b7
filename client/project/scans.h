// Looks for CUDA in a project's code and in its venv's binaries, without running either.
#pragma once

#include <vector>

#include "common/base/text.h"
#include "mlstack/v1/sync.pb.h"

namespace mlstack::project {

// Adds a warning for each line that shows one of the catalog's signs. Hidden folders, other venvs
// and lines that are comments are skipped. A notice says so if a limit ends the search.
void ScanCode(const std::string& folder, const v1::ProjectFacts& facts, v1::SyncResult& result);

struct CudaBinary {
  std::string package;
  std::string path;
  // The CUDA library that it is, or that it needs.
  std::string library;
};

// Returns the CUDA binaries among the files of the packages in a site-packages folder.
std::vector<CudaBinary> FindCudaBinaries(const std::string& site, const v1::ProjectFacts& facts);

}  // namespace mlstack::project
