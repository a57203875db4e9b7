#include "client/bundle/bundle.h"

#include <absl/strings/strip.h>
#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <re2/re2.h>
#include <sys/stat.h>

#include <set>

#include "client/user/owner.h"
#include "common/base/files.h"

namespace mlstack {
namespace {

// A piece and its file's name must fit in one request.
constexpr size_t kPieceBytes = size_t{60} << 10U;
constexpr size_t kLargestManifest = size_t{4} << 20U;
constexpr char kLock[] = "pylock.toml";
constexpr char kSums[] = "SHA256SUMS";

Status SendLock(int fd, const std::string& path, const TakePiece& take) {
  const auto text = ReadAll(fd, path, kLargestManifest);
  if (!text.ok())
    return Failure(StrCat(text.status().message(), ", and it is no bundle"),
                   "give a file that `mlstack export` made");
  size_t at = 0;
  do {
    RETURN_IF_ERROR(take(kLock, at == 0, string_view(*text).substr(at, kPieceBytes)));
    at += kPieceBytes;
  } while (at < text->size());
  return absl::OkStatus();
}

class BundleReader {
 public:
  explicit BundleReader(std::string path) : path_(std::move(path)) {}

  Status Read(int fd, Parts parts, const TakePiece& take) {
    static const RE2 kWheel(R"(wheels/\w[\w.+!-]*\.whl)");
    archive_read_support_format_tar(tar_.get());
    if (archive_read_open_fd(tar_.get(), fd, kPieceBytes) != ARCHIVE_OK) return Broken();
    std::set<std::string> names;
    archive_entry* entry = nullptr;
    for (int result = 0; (result = archive_read_next_header(tar_.get(), &entry)) != ARCHIVE_EOF;) {
      if (result < ARCHIVE_WARN || archive_entry_pathname(entry) == nullptr) return Broken();
      const std::string name(absl::StripPrefix(archive_entry_pathname(entry), "./"));
      if (archive_entry_filetype(entry) == AE_IFDIR &&
          Contains(Strings{"", ".", "wheels", "wheels/"}, name))
        continue;
      const bool is_wheel = RE2::FullMatch(name, kWheel);
      if (!is_wheel && name != kLock && name != kSums) {
        return Refused(StrCat("it holds `", OneLine(name, 100), "`, an unsafe or unknown path"));
      }
      if (archive_entry_filetype(entry) != AE_IFREG || archive_entry_hardlink(entry) != nullptr) {
        return Refused(StrCat(name, " is a link or a device, and not a file"));
      }
      if (!names.insert(name).second) return Refused(StrCat("it holds ", name, " twice"));
      if (!is_wheel && std::cmp_greater(archive_entry_size(entry), kLargestManifest)) {
        return Refused(StrCat(name, " is larger than ", FormatBytes(kLargestManifest)));
      }
      if (is_wheel == (parts == Parts::kWheels)) RETURN_IF_ERROR(Send(name, take));
    }
    for (const char* needed : {kLock, kSums}) {
      if (!names.contains(needed))
        return Refused(StrCat("it is truncated, or no bundle: it lacks ", needed));
    }
    return absl::OkStatus();
  }

 private:
  Status Refused(string_view why) const {
    return Failure(StrCat("the bundle ", path_, " is refused: ", why), "copy or export it again");
  }

  Status Broken() const {
    const char* said = archive_error_string(tar_.get());
    return Refused(StrCat("it is truncated or damaged (", said != nullptr ? said : "", ")"));
  }

  Status Send(const std::string& name, const TakePiece& take) const {
    std::string piece(kPieceBytes, '\0');
    for (bool first = true;; first = false) {
      const auto size = archive_read_data(tar_.get(), piece.data(), piece.size());
      if (size < 0) return Broken();
      if (size == 0 && !first) return absl::OkStatus();
      RETURN_IF_ERROR(take(name, first, string_view(piece.data(), size)));
    }
  }

  const std::string path_;
  const std::unique_ptr<archive, int (*)(archive*)> tar_{archive_read_new(), archive_read_free};
};

}  // namespace

Status ReadImport(const std::string& path, Parts parts, const TakePiece& take) {
  constexpr char kWanted[] = "give a lock or a bundle that `mlstack export` made";
  constexpr off_t kMagicAt = 257;
  const auto file = AsOwnerOf(path, [&] { return Open(path, O_RDONLY | O_NONBLOCK); });
  if (!file.ok()) return BadInput(file.status().message(), kWanted);
  if (struct stat info{}; ::fstat(file->get(), &info) != 0 || !S_ISREG(info.st_mode)) {
    return BadInput(StrCat(path, " is not a file"), kWanted);
  }
  std::string head(kMagicAt + 5, '\0');
  if (::pread(file->get(), head.data(), head.size(), 0) < 0)
    return ErrnoError("cannot read ", path);
  if (head.starts_with("\x1f\x8b") || head.starts_with("\x28\xb5\x2f\xfd")) {
    return BadInput(StrCat(path, " is compressed"), "uncompress it first");
  }
  if (head.ends_with("ustar")) return BundleReader(path).Read(file->get(), parts, take);
  return parts == Parts::kManifest ? SendLock(file->get(), path, take) : absl::OkStatus();
}

}  // namespace mlstack
