// Tells a venv that was deleted from one that was only moved.
#pragma once

#include <sys/stat.h>

#include <string>

namespace mlstack {

// A witness is a hard link to the venv's pyvenv.cfg, in a private folder of the user's. Once it is
// the only link, the venv is gone. A venv has no witness if no such folder is on its filesystem,
// and what became of that venv is then unknown.
class Witness {
 public:
  // Reads the witness that was made for the venv at this path.
  explicit Witness(std::string venv);

  bool lives() const { return info_.st_nlink > 1; }
  bool saw_deletion() const { return info_.st_nlink == 1; }
  // 0 if there is no witness.
  ino_t inode() const { return info_.st_ino; }
  // Whether the watched venv is the one now in `folder`.
  bool IsOf(const std::string& folder) const;

  // Watches the venv that is at the path now, if that can be done.
  void Renew() const;
  // Makes this the witness of another path.
  void PassTo(const std::string& holder) const;
  void Remove() const;

 private:
  std::string venv_;
  // Empty if there is no witness.
  std::string link_;
  struct stat info_{};
};

}  // namespace mlstack
