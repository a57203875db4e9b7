#include "client/venv/witness.h"

#include <absl/strings/str_format.h>

#include <filesystem>

#include "common/base/files.h"
#include "common/base/process.h"

namespace mlstack {
namespace {

// A refresh rewrites this file in place, so it keeps its inode.
constexpr char kWatched[] = "pyvenv.cfg";

// A hard link cannot cross filesystems, so there are several folders. If one is cleaned out, its
// venvs only lose their witnesses and keep their generations.
Strings WitnessFolders() {
  Strings folders;
  if (const auto state = GetVariable("XDG_STATE_HOME"); state && state->starts_with('/'))
    folders.push_back(JoinPath(*state, "mlstack/venvs"));
  if (const auto home = GetVariable("HOME"); home && home->starts_with('/'))
    folders.push_back(JoinPath(*home, ".local/state/mlstack/venvs"));
  for (const char* shared : {"/var/tmp", "/tmp"})
    folders.push_back(StrCat(shared, "/mlstack-venvs-", ::geteuid()));
  return folders;
}

bool IsPrivateFolder(const std::string& folder) {
  struct stat info{};
  return ::lstat(folder.c_str(), &info) == 0 && S_ISDIR(info.st_mode) &&
         info.st_uid == ::geteuid() && (info.st_mode & 022U) == 0;
}

// The folder must be on the venv's filesystem, and not in another user's home, as HOME may be under
// sudo.
bool CanHoldWitness(std::string folder, dev_t device) {
  struct stat info{};
  while (::stat(folder.c_str(), &info) != 0 && folder != "/") folder = ParentOf(folder);
  return (info.st_uid == ::geteuid() || (info.st_mode & S_ISVTX) != 0) && info.st_dev == device;
}

// Hashes the path with FNV-1a, since a path can be too long for a file's name.
std::string WitnessName(const std::string& venv) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const unsigned char c : venv) hash = (hash ^ c) * 0x100000001b3;
  return absl::StrFormat("%016x", hash);
}

}  // namespace

Witness::Witness(std::string venv) : venv_(std::move(venv)) {
  for (const std::string& folder : WitnessFolders()) {
    const std::string link = JoinPath(folder, WitnessName(venv_));
    struct stat info{};
    if (!IsPrivateFolder(folder) || ::lstat(link.c_str(), &info) != 0 ||
        info.st_nlink <= info_.st_nlink)
      continue;
    link_ = link;
    info_ = info;
  }
}

bool Witness::IsOf(const std::string& folder) const {
  struct stat info{};
  return !link_.empty() && ::lstat(JoinPath(folder, kWatched).c_str(), &info) == 0 &&
         info.st_dev == info_.st_dev && info.st_ino == info_.st_ino;
}

void Witness::Renew() const {
  if (IsOf(venv_)) return;
  Remove();
  struct stat venv{};
  if (::stat(venv_.c_str(), &venv) != 0) return;
  for (const std::string& folder : WitnessFolders()) {
    if (CanHoldWitness(folder, venv.st_dev) && MakeDirs(folder, 0700).ok() &&
        IsPrivateFolder(folder) &&
        ::link(JoinPath(venv_, kWatched).c_str(), JoinPath(folder, WitnessName(venv_)).c_str()) ==
            0)
      return;
  }
}

void Witness::PassTo(const std::string& holder) const {
  std::error_code ignored;
  if (!link_.empty())
    std::filesystem::rename(link_, JoinPath(ParentOf(link_), WitnessName(holder)), ignored);
}

void Witness::Remove() const {
  for (const std::string& folder : WitnessFolders()) {
    if (IsPrivateFolder(folder)) ::unlink(JoinPath(folder, WitnessName(venv_)).c_str());
  }
}

}  // namespace mlstack
