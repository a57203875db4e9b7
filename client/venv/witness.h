#pragma once

#include <sys/stat.h>

#include <string>

namespace mlstack {

// Tells a venv that was deleted from one that was only moved. It is a hard link to the venv's
// pyvenv.cfg, in a private folder of the user's: once it is the only link, the venv is gone.
// A venv has none if no such folder is on its filesystem. Its fate is then unknown.
class Witness {
 public:
  // Reads the one that was made for this path.
  explicit Witness(std::string venv);

  bool lives() const { return info_.st_nlink > 1; }
  bool saw_deletion() const { return info_.st_nlink == 1; }
  // 0 if there is none.
  ino_t inode() const { return info_.st_ino; }
  // Whether the venv that it watches is the one now in `folder`.
  bool IsOf(const std::string& folder) const;

  // Watches the venv that is at the path now, if that can be done.
  void Renew() const;
  // Files it under another path.
  void PassTo(const std::string& holder) const;
  void Remove() const;

 private:
  std::string venv_;
  // Empty if there is none.
  std::string link_;
  struct stat info_{};
};

}  // namespace mlstack
