#include "daemon/change/commands/uploads.h"

#include <fcntl.h>

#include "common/base/files.h"
#include "daemon/base/tree.h"
#include "daemon/store/generations/lockfile.h"

namespace mlstack::change {
namespace {

constexpr char kIncoming[] = "incoming";

}  // namespace

StatusOr<std::string> Uploads::Text(const std::string& name) const {
  const std::string* sha256 = Find(sha256_by_name, name);
  if (sha256 == nullptr)
    return BadInput(StrCat("no ", name, " was sent"), "upload it first, on the same connection");
  const auto text = ReadFile(JoinPath(folder->path(), *sha256), store::kLargestLock);
  return text.ok() ? text
                   : Failure(StrCat(name, " is larger than ", FormatBytes(store::kLargestLock)),
                             "give a file that `mlstack export` made");
}

Status UploadReceiver::Take(const v1::UploadChunk& chunk) {
  constexpr size_t kLongestName = 300;
  if (chunk.first() || !file_) {
    RETURN_IF_ERROR(Finish());
    if (uploads_.sha256_by_name.size() >= kMostFiles || chunk.name().size() > kLongestName) {
      return BadInput(StrCat("an import has at most ", kMostFiles, " files, with names of ",
                             kLongestName, " bytes"),
                      "give a file that `mlstack export` made");
    }
    if (!uploads_.folder) {
      ASSIGN_OR_RETURN(jobs::Scratch folder, workers_.NewInputFolder());
      uploads_.folder = std::make_shared<const jobs::Scratch>(std::move(folder));
    }
    ASSIGN_OR_RETURN(file_, Open(JoinPath(uploads_.folder->path(), kIncoming),
                                 O_WRONLY | O_CREAT | O_TRUNC, 0644));
    name_ = chunk.name();
    hash_.emplace();
  }
  hash_->Update(chunk.data());
  return WriteAll(file_.get(), chunk.data(), OneLine(name_, kLongestName));
}

Status UploadReceiver::Finish() {
  if (!file_) return absl::OkStatus();
  file_.reset();
  const std::string sha256 = hash_->Finish();
  RETURN_IF_ERROR(base::Rename(JoinPath(uploads_.folder->path(), kIncoming),
                               JoinPath(uploads_.folder->path(), sha256)));
  uploads_.sha256_by_name[name_] = sha256;
  return absl::OkStatus();
}

}  // namespace mlstack::change
