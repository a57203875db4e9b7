#include "client/project/draft.h"

#include <fcntl.h>
#include <sys/file.h>

#include <cstdio>
#include <filesystem>

#include "client/render/terminal.h"
#include "common/base/files.h"

namespace mlstack::project {
namespace {

constexpr char kDraftSuffix[] = ".mlstack-new";
constexpr char kEarlierSuffix[] = ".mlstack-old";

void Discard(const std::string& folder) {
  std::error_code ignored;
  std::filesystem::remove_all(folder, ignored);
}

}  // namespace

StatusOr<UniqueFd> LockVenv(const std::string& venv) {
  ASSIGN_OR_RETURN(UniqueFd folder, Open(ParentOf(venv), O_RDONLY | O_DIRECTORY));
  // NFS cannot lock a folder, and two syncs at once are then the user's to avoid.
  if (::flock(folder.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    Say("Waiting for another `mlstack sync` of this project");
    ::flock(folder.get(), LOCK_EX);
  }
  const std::string earlier = venv + kEarlierSuffix;
  if (!Exists(venv) && Exists(earlier) && std::rename(earlier.c_str(), venv.c_str()) != 0)
    return ErrnoError("cannot put back ", earlier);
  Discard(earlier);
  Discard(venv + kDraftSuffix);
  return folder;
}

VenvDraft::VenvDraft(std::string venv) : venv_(std::move(venv)), folder_(venv_ + kDraftSuffix) {}

VenvDraft::~VenvDraft() { Discard(folder_); }

Status VenvDraft::CopyVenv() const {
  namespace fs = std::filesystem;
  std::error_code error;
  fs::create_directory(folder_, venv_, error);
  const std::string packages = JoinPath(venv_, "lib");
  for (fs::recursive_directory_iterator entry(venv_, error), end; !error && entry != end;
       entry.increment(error)) {
    const std::string& from = entry->path().native();
    const std::string to = folder_ + from.substr(venv_.size());
    if (entry->is_symlink(error)) {
      fs::copy_symlink(from, to, error);
    } else if (entry->is_directory(error)) {
      fs::create_directory(to, from, error);
      // Installers replace a package's files, but Python's `venv` writes into the others.
    } else if (entry->is_regular_file(error) &&
               (!IsWithin(from, packages) || ::link(from.c_str(), to.c_str()) != 0)) {
      fs::copy_file(from, to, error);
    }
    if (error) break;
  }
  return error ? SystemError(error.value(), StrCat("cannot copy ", venv_)) : absl::OkStatus();
}

Status VenvDraft::Swap() const {
  ASSIGN_OR_RETURN(const UniqueFd draft, Open(folder_, O_RDONLY | O_DIRECTORY));
  // Flush first, or a power cut could leave the venv with empty files.
  if (::syncfs(draft.get()) != 0) return ErrnoError("cannot flush ", folder_);
  if (::renameat2(AT_FDCWD, folder_.c_str(), AT_FDCWD, venv_.c_str(), RENAME_EXCHANGE) == 0)
    return FlushFolder(ParentOf(venv_));
  // There is no venv yet, or the filesystem cannot exchange.
  const std::string earlier = venv_ + kEarlierSuffix;
  if (std::rename(venv_.c_str(), earlier.c_str()) != 0 && errno != ENOENT)
    return ErrnoError("cannot replace ", venv_);
  if (std::rename(folder_.c_str(), venv_.c_str()) != 0) {
    const Status failure = ErrnoError("cannot replace ", venv_);
    static_cast<void>(std::rename(earlier.c_str(), venv_.c_str()));
    return Status(failure);
  }
  RETURN_IF_ERROR(FlushFolder(ParentOf(venv_)));
  Discard(earlier);
  return absl::OkStatus();
}

}  // namespace mlstack::project
