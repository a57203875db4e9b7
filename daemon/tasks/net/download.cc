#include "daemon/tasks/net/download.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <fcntl.h>
#include <re2/re2.h>

#include "common/base/files.h"
#include "daemon/base/sha256.h"
#include "daemon/base/url.h"
#include "daemon/store/downloads.h"

namespace mlstack::tasks {
namespace {

constexpr uint32_t kStateFormat = 1;
constexpr uint64_t kSmallestRead = uint64_t{32} << 10U;
constexpr uint64_t kLargestRead = uint64_t{4} << 20U;
constexpr uint64_t kLargestFile = uint64_t{32} << 30U;
constexpr size_t kWriteSize = size_t{512} << 10U;
constexpr auto kSaveEvery = std::chrono::milliseconds(40);

std::string ValidatorOf(const Response& response) {
  const std::string tag = response.Header("etag");
  return tag.empty() ? response.Header("last-modified") : tag;
}

bool IsHtml(const Response& response) {
  return absl::StartsWithIgnoreCase(response.Header("content-type"), "text/html");
}

// Whether the file has every extent that `state` lists. If a disk was cut off without a reboot, the
// data that never reached it shows as holes.
bool HoldsAll(const std::string& path, const worker::DownloadState& state) {
  const auto file = mlstack::Open(path, O_RDONLY | O_NOFOLLOW);
  return file.ok() && std::ranges::all_of(state.extents(), [&](const auto& extent) {
           return std::cmp_greater_equal(
               ::lseek(file->get(), static_cast<off_t>(extent.begin()), SEEK_HOLE), extent.end());
         });
}

}  // namespace

// Takes the body of one response into the file, wherever the server says that it belongs.
class Download::Receiver {
 public:
  explicit Receiver(Download& download) : download_(download) {}

  Status Take(const Response& response, string_view data) {
    if (!offset_ && response.status != 206 && IsHtml(response) &&
        absl::StartsWith(absl::StripLeadingAsciiWhitespace(data), "<")) {
      return Failure(
          Reason::kBadServer,
          StrCat("cannot fetch ", download_.url_, ": the server sent a web page instead"),
          "check that the index's login is still valid, or try again later");
    }
    if (!offset_) RETURN_IF_ERROR(Begin(response));
    buffer_.append(data.data(), data.size());
    const bool due = buffer_.size() >= kWriteSize || Clock::now() - flushed_ > kSaveEvery;
    return due ? Flush() : absl::OkStatus();
  }

  Status Flush() {
    flushed_ = Clock::now();
    if (!offset_ || buffer_.empty()) return absl::OkStatus();
    RETURN_IF_ERROR(download_.Store(*offset_, buffer_));
    *offset_ += buffer_.size();
    buffer_.clear();
    return absl::OkStatus();
  }

  uint64_t end() const { return offset_.value_or(0); }

 private:
  using Clock = std::chrono::steady_clock;

  Status Begin(const Response& response) {
    static const RE2 kContentRange(R"(bytes (\d+)-\d+/(\d+))");
    offset_ = 0;
    if (response.status != 206) {
      return download_.Accept(ParseUnsigned(response.Header("content-length")),
                              ValidatorOf(response), false);
    }
    uint64_t size = 0;
    if (!RE2::FullMatch(response.Header("content-range"), kContentRange, &*offset_, &size)) {
      return Failure(Reason::kBadServer,
                     StrCat("cannot fetch ", download_.url_, ": the server's range makes no sense"),
                     "try again, or use another mirror");
    }
    return download_.Accept(size, ValidatorOf(response), true);
  }

  Download& download_;
  std::optional<uint64_t> offset_;
  std::string buffer_;
  Clock::time_point flushed_ = Clock::now();
};

Download::Download(Http& http, std::string folder, const v1::Package& package)
    : http_(http),
      folder_(std::move(folder)),
      url_(package.url()),
      declared_size_(package.size_bytes()) {}

StatusOr<std::unique_ptr<Download>> Download::Open(Http& http, const std::string& folder,
                                                   const v1::Package& package) {
  const std::string& url = package.url();
  const std::string& sha256 = package.sha256();
  for (int attempt = 0;; ++attempt) {
    std::unique_ptr<Download> download(new Download(http, folder, package));
    download->Restore(sha256);
    ASSIGN_OR_RETURN(download->file_, mlstack::Open(store::DownloadPath(folder, url),
                                                    O_RDWR | O_CREAT | O_NOFOLLOW, 0600));
    // A complete copy with a known hash needs no HEAD request. A partial one does, since its size
    // may have come from a misbehaving server.
    const bool complete = download->size() && download->Missing().empty();
    Status status = complete && !sha256.empty() ? absl::OkStatus() : download->Inspect();
    if (status.ok()) return download;
    if (!Is(Reason::kChanged, status) || attempt > 0) return status;
  }
}

void Download::Restore(const std::string& sha256) {
  const bool usable =
      state_.ParseFromString(ReadFile(store::DownloadStatePath(folder_, url_)).value_or("")) &&
      state_.format() == kStateFormat && state_.boot_id() == BootId() &&
      state_.expected_sha256() == sha256 && HoldsAll(store::DownloadPath(folder_, url_), state_);
  if (!usable) {
    store::DiscardDownload(folder_, url_);
    state_.Clear();
    state_.set_format(kStateFormat);
    state_.set_boot_id(BootId());
    state_.set_expected_sha256(sha256);
  }
  for (const auto& extent : state_.extents()) {
    extents_.Add({.begin = extent.begin(), .end = extent.end()});
  }
}

Status Download::Inspect() {
  ASSIGN_OR_RETURN(const Response response, http_.Send({.url = url_, .head = true}));
  // Some servers refuse HEAD and serve GET. The length of a login page is not the file's.
  if (!response.ok() || IsHtml(response)) return absl::OkStatus();
  auto size = ParseUnsigned(response.Header("content-length"));
  if (size == 0) size.reset();
  RETURN_IF_ERROR(
      Accept(size, ValidatorOf(response),
             Received() > 0 ? ServesRanges() : response.Header("accept-ranges") == "bytes"));
  const std::lock_guard lock(mutex_);
  return Save();
}

// The margin is for an index that rounds its sizes.
Status Download::CheckSize(uint64_t bytes) const {
  const bool declared = declared_size_ > 0 && declared_size_ < kLargestFile;
  if (bytes <= (declared ? declared_size_ + (declared_size_ / 16) + kSmallestRead : kLargestFile))
    return absl::OkStatus();
  return Failure(Reason::kBadServer,
                 StrCat("cannot fetch ", url_, ": the server has more than ",
                        declared ? StrCat("the ", FormatBytes(declared_size_), " that were listed")
                                 : StrCat("the limit of ", FormatBytes(kLargestFile))),
                 "try again, or use another mirror");
}

Status Download::Accept(std::optional<uint64_t> size, const std::string& validator, bool ranges) {
  RETURN_IF_ERROR(CheckSize(size.value_or(0)));
  const std::lock_guard lock(mutex_);
  // The edges of one CDN may tag the same file differently, so a hash outranks the tag.
  const bool retagged = state_.expected_sha256().empty() && !validator.empty() &&
                        !state_.validator().empty() && validator != state_.validator();
  if (retagged || (size && state_.has_size() && *size != state_.size())) {
    Discard();
    return Failure(Reason::kChanged, StrCat(url_, " changed on the server during the download"),
                   "try again");
  }
  if (size) state_.set_size(*size);
  if (!validator.empty()) state_.set_validator(validator);
  state_.set_ranges(ranges);
  return absl::OkStatus();
}

Status Download::Store(uint64_t offset, string_view data) {
  const Range range{.begin = offset, .end = offset + data.size()};
  RETURN_IF_ERROR(CheckSize(range.end));
  if (const auto total = size(); total && range.end > *total) {
    return Failure(Reason::kBadServer,
                   StrCat("cannot fetch ", url_, ": the server sent more than the file holds"),
                   "try again, or use another mirror");
  }
  while (!data.empty()) {
    const ssize_t count =
        ::pwrite(file_.get(), data.data(), data.size(), static_cast<off_t>(offset));
    if (count < 0) return ErrnoError("cannot save ", base::FileNameOf(url_));
    data.remove_prefix(count);
    offset += count;
  }
  const std::lock_guard lock(mutex_);
  extents_.Add(range);
  return std::chrono::steady_clock::now() - saved_ > kSaveEvery ? Save() : absl::OkStatus();
}

Status Download::Save() {
  if (discarded_) return absl::OkStatus();
  saved_ = std::chrono::steady_clock::now();
  state_.clear_extents();
  for (const Range& range : extents_.ranges()) {
    worker::DownloadState::Extent& extent = *state_.add_extents();
    extent.set_begin(range.begin);
    extent.set_end(range.end);
  }
  return ReplaceFile(store::DownloadStatePath(folder_, url_), state_.SerializeAsString(), 0600);
}

void Download::Discard() {
  discarded_ = true;
  store::DiscardDownload(folder_, url_);
}

Status Download::Transfer(Range range) {
  Receiver receiver(*this);
  const auto response = http_.SendOnce(
      {.url = url_, .range = range, .sink = [&](const Response& head, string_view data) {
         return receiver.Take(head, data);
       }});
  // Keep the bytes that arrived before the connection broke.
  if (response.ok() || Is(Reason::kTransient, response.status())) RETURN_IF_ERROR(receiver.Flush());
  const std::lock_guard lock(mutex_);
  if (response.ok() && response->status == 200 && !state_.has_size())
    state_.set_size(receiver.end());
  RETURN_IF_ERROR(Save());
  RETURN_IF_ERROR(response.status());
  if (response->ok()) return absl::OkStatus();
  if (response->status == 416) Discard();
  return Refusal(url_, response->status);
}

Status Download::Fill(Range range) {
  const auto gaps = [&] {
    const std::lock_guard lock(mutex_);
    if (state_.has_size()) range.end = std::min(range.end, state_.size());
    return extents_.Missing(range);
  };
  std::vector<Range> before;
  const auto attempt = [&]() -> Status {
    for (before = gaps(); !before.empty(); before = gaps()) {
      RETURN_IF_ERROR(Transfer(before[0]));
      if (gaps() == before) {
        return Failure(
            Reason::kTransient,
            StrCat("cannot fetch ", url_, ": the server did not send the bytes asked for"),
            "try again, or use another mirror");
      }
    }
    return absl::OkStatus();
  };
  return Retrying(attempt, [&] { return gaps() != before; });
}

Status Download::Start() {
  // A server that only claims to serve ranges is found out by the first request.
  if (size() && ServesRanges() && Received() > 0) return absl::OkStatus();
  if (!size() && Received() > 0) {
    const std::lock_guard lock(mutex_);
    extents_ = {};
  }
  RETURN_IF_ERROR(Fill({.begin = 0, .end = kSmallestRead}));
  if (size()) return absl::OkStatus();
  return Failure(Reason::kBadServer,
                 StrCat("cannot fetch ", url_, ": the server cut the file short"), "try again");
}

Status Download::Read(uint64_t offset, std::span<char> buffer) {
  const uint64_t end = offset + buffer.size();
  const auto is_missing = [&] {
    const std::lock_guard lock(mutex_);
    return !extents_.Missing({.begin = offset, .end = end}).empty();
  };
  if (is_missing()) {
    const bool in_sequence = offset <= read_ahead_end_ && read_ahead_end_ <= end;
    read_ahead_ = std::clamp(in_sequence ? read_ahead_ * 4 : 0, kSmallestRead, kLargestRead);
    read_ahead_end_ = std::max(end, offset + read_ahead_);
    RETURN_IF_ERROR(Fill({.begin = offset, .end = read_ahead_end_}));
  }
  if (::pread(file_.get(), buffer.data(), buffer.size(), static_cast<off_t>(offset)) !=
      static_cast<ssize_t>(buffer.size())) {
    const std::lock_guard lock(mutex_);
    Discard();
    return Failure(Reason::kBadServer, StrCat("the partial download of ", url_, " is damaged"),
                   "try again");
  }
  return absl::OkStatus();
}

StatusOr<std::string> Download::Verify() {
  base::Sha256 hash;
  std::string buffer;
  const uint64_t total = size().value_or(0);
  for (uint64_t offset = 0; offset < total; offset += buffer.size()) {
    buffer.resize(std::min<uint64_t>(kWriteSize, total - offset));
    RETURN_IF_ERROR(Read(offset, buffer));
    hash.Update(buffer);
  }
  // While it is open, deleting the file would free nothing and spare the disk no write.
  file_.reset();
  std::string actual = hash.Finish();
  const std::lock_guard lock(mutex_);
  if (state_.expected_sha256().empty() || actual == state_.expected_sha256()) return actual;
  Discard();
  return Failure(Reason::kDamaged,
                 StrCat(base::FileNameOf(url_), " has the wrong hash\nexpected sha256 ",
                        state_.expected_sha256(), "\nreceived sha256 ", actual, "\nfrom ", url_),
                 "try again; if it is wrong again, the index or a proxy serves a changed file");
}

std::optional<uint64_t> Download::size() const {
  const std::lock_guard lock(mutex_);
  return state_.has_size() ? std::optional(state_.size()) : std::nullopt;
}

bool Download::ServesRanges() const {
  const std::lock_guard lock(mutex_);
  return state_.ranges();
}

uint64_t Download::Received() const {
  const std::lock_guard lock(mutex_);
  return extents_.Bytes();
}

std::vector<Range> Download::Missing() const {
  const std::lock_guard lock(mutex_);
  return extents_.Missing({.begin = 0, .end = state_.size()});
}

}  // namespace mlstack::tasks
