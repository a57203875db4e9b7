// Works out which files the dynamic loader would load, without loading any.
#pragma once

#include <map>
#include <optional>

#include "client/doctor/examination.h"
#include "gpu/elf_file.h"

namespace mlstack {

class Loader {
 public:
  explicit Loader(const Examination& exam);

  // Returns null if the file cannot be read.
  const ElfFile* Read(const std::string& path);
  // Returns the real path of the library `name`, as found for the ELF file `user`.
  std::optional<std::string> Resolve(const std::string& name, const std::string& user);
  // Adds the path of each library that `path` needs, directly or not, to `loaded` under its name. A
  // missing library gets "". As in a real process, the first library of a name wins.
  void Load(const std::string& path, std::map<std::string, std::string>& loaded);

  // Where ROCm may be, best first: the folders asked for, ROCM_PATH, HIP_PATH, /opt/rocm*, the
  // distro's.
  Strings RocmFolders() const;
  const Strings& distro_folders() const { return distro_; }

 private:
  Strings PathsOf(const std::string& file, Strings ElfFile::* list);

  const Examination& exam_;
  Strings configured_;
  Strings distro_;
  std::map<std::string, std::optional<ElfFile>> read_;
};

// Returns the file `stem`.so in `folder`, or a versioned form of that name.
std::optional<std::string> LibraryIn(const std::string& folder, const std::string& stem);

}  // namespace mlstack
