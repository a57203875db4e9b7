#include "daemon/tasks/unpack/zip.h"

#include <fcntl.h>
#include <isa-l/crc.h>
#include <isa-l/igzip_lib.h>
#include <sys/stat.h>
#include <zip.h>

#include "common/base/files.h"

namespace mlstack::tasks {
namespace {

constexpr size_t kInputSize = size_t{128} << 10U;
constexpr size_t kOutputSize = size_t{512} << 10U;
constexpr int64_t kMostEntries = 1'000'000;

// Calls `more` for input until it returns nothing. False means that the stream is damaged.
bool Inflate(const std::function<std::span<char>()>& more, std::string& output,
             const std::function<bool(string_view)>& take) {
  const auto state = std::make_unique_for_overwrite<inflate_state>();
  isal_inflate_init(state.get());
  while (state->block_state != ISAL_BLOCK_FINISH) {
    bool starved = false;
    if (state->avail_in == 0) {
      const std::span<char> input = more();
      state->next_in = reinterpret_cast<uint8_t*>(input.data());
      state->avail_in = input.size();
      starved = input.empty();
    }
    state->next_out = reinterpret_cast<uint8_t*>(output.data());
    state->avail_out = output.size();
    if (isal_inflate(state.get()) != ISAL_DECOMP_OK) return false;
    const size_t produced = output.size() - state->avail_out;
    if (!take(string_view(output.data(), produced))) return false;
    if (starved && produced == 0) return state->block_state == ISAL_BLOCK_FINISH;
  }
  return true;
}

}  // namespace

// Lets libzip read through a Reader.
struct Zip::Source {
  Reader reader;
  uint64_t size = 0;
  uint64_t position = 0;
  Status status;

  static zip_int64_t Call(void* opaque, void* data, zip_uint64_t length, zip_source_cmd_t command) {
    Source& source = *static_cast<Source*>(opaque);
    zip_error_t error;
    zip_error_init_with_code(&error, ZIP_ER_READ);
    switch (command) {
      case ZIP_SOURCE_SUPPORTS:
        return ZIP_SOURCE_SUPPORTS_SEEKABLE;
      case ZIP_SOURCE_STAT: {
        auto* info = static_cast<zip_stat_t*>(data);
        info->size = source.size;
        info->valid |= ZIP_STAT_SIZE;
        return sizeof(zip_stat_t);
      }
      case ZIP_SOURCE_READ: {
        const uint64_t count = std::min<uint64_t>(length, source.size - source.position);
        if (count > 0) {
          source.status.Update(source.reader(source.position, {static_cast<char*>(data), count}));
        }
        source.position += count;
        return source.status.ok() ? static_cast<zip_int64_t>(count) : -1;
      }
      case ZIP_SOURCE_SEEK: {
        const zip_int64_t to =
            zip_source_seek_compute_offset(source.position, source.size, data, length, &error);
        if (to >= 0) source.position = to;
        return to < 0 ? -1 : 0;
      }
      case ZIP_SOURCE_TELL:
        return static_cast<zip_int64_t>(source.position);
      case ZIP_SOURCE_ERROR:
        return zip_error_to_data(&error, data, length);
      default:
        return 0;
    }
  }
};

Zip::Zip() : source_(std::make_unique<Source>()) {}

Zip::~Zip() {
  if (archive_ != nullptr) zip_discard(archive_);
}

Status Zip::Damaged(string_view what) const {
  RETURN_IF_ERROR(source_->status);
  return Failure(Reason::kDamaged, StrCat("the archive is damaged: ", what),
                 "try again; if it is damaged again, tell whoever publishes it");
}

StatusOr<std::unique_ptr<Zip>> Zip::Open(Reader reader, uint64_t size) {
  std::unique_ptr<Zip> opened(new Zip());
  opened->source_->reader = std::move(reader);
  opened->source_->size = size;
  zip_error_t error;
  zip_error_init(&error);
  zip_source_t* source = zip_source_function_create(Source::Call, opened->source_.get(), &error);
  if (source != nullptr) opened->archive_ = zip_open_from_source(source, ZIP_RDONLY, &error);
  if (opened->archive_ != nullptr) return opened;
  zip_source_free(source);
  const std::string why = zip_error_strerror(&error);
  zip_error_fini(&error);
  return opened->Damaged(why);
}

StatusOr<std::unique_ptr<Zip>> Zip::OpenFile(const std::string& path) {
  ASSIGN_OR_RETURN(UniqueFd file, mlstack::Open(path, O_RDONLY | O_NOFOLLOW));
  const off_t size = ::lseek(file.get(), 0, SEEK_END);
  const auto fd = std::make_shared<UniqueFd>(std::move(file));
  return Open(
      [fd, path](uint64_t offset, std::span<char> buffer) {
        const ssize_t count =
            ::pread(fd->get(), buffer.data(), buffer.size(), static_cast<off_t>(offset));
        if (count == static_cast<ssize_t>(buffer.size())) return absl::OkStatus();
        return SystemError(count < 0 ? errno : EIO, StrCat("cannot read ", path));
      },
      std::max<off_t>(size, 0));
}

StatusOr<std::vector<ZipEntry>> Zip::Entries() {
  const int64_t count = zip_get_num_entries(archive_, 0);
  if (count > kMostEntries)
    return Failure(Reason::kBadPackage, StrCat("it has more than ", kMostEntries, " files"));
  std::vector<ZipEntry> entries;
  for (uint64_t index = 0; std::cmp_less(index, count); ++index) {
    zip_stat_t info;
    zip_uint8_t system = 0;
    zip_uint32_t attributes = 0;
    if (zip_stat_index(archive_, index, 0, &info) != 0 ||
        zip_file_get_external_attributes(archive_, index, 0, &system, &attributes) != 0) {
      return Damaged(zip_strerror(archive_));
    }
    entries.push_back({.index = index,
                       .name = info.name,
                       .size = info.size,
                       .executable = ((attributes >> 16U) & 0111U) != 0,
                       .crc = info.crc});
  }
  return entries;
}

Status Zip::Extract(const ZipEntry& entry, const Sink& sink) {
  zip_stat_t info;
  if (zip_stat_index(archive_, entry.index, 0, &info) != 0) return Damaged(entry.name);
  // libzip 1.11 gives no deflate stream for an empty file, whatever the archive holds.
  if (info.size == 0 && info.crc == 0) return absl::OkStatus();
  const bool deflated = info.comp_method == ZIP_CM_DEFLATE;
  const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> file(
      zip_fopen_index(archive_, entry.index, deflated ? ZIP_FL_COMPRESSED : 0), zip_fclose);
  if (!file) return Damaged(StrCat(entry.name, ": ", zip_strerror(archive_)));

  input_.resize(kInputSize);
  output_.resize(kOutputSize);
  const auto more = [&] {
    const zip_int64_t count = zip_fread(file.get(), input_.data(), input_.size());
    return std::span(input_.data(), std::max<zip_int64_t>(count, 0));
  };
  uint64_t size = 0;
  uint32_t crc = 0;
  Status sunk;
  const auto take = [&](string_view data) {
    size += data.size();
    if (size > entry.size) return false;
    crc = crc32_gzip_refl(crc, reinterpret_cast<const unsigned char*>(data.data()), data.size());
    return (sunk = sink(data)).ok();
  };
  bool whole = true;
  if (deflated) {
    whole = Inflate(more, output_, take);
  } else {
    for (auto data = more(); whole && !data.empty(); data = more()) {
      whole = take(string_view(data.data(), data.size()));
    }
  }
  RETURN_IF_ERROR(sunk);
  if (whole && size == entry.size && crc == info.crc) return absl::OkStatus();
  return Damaged(StrCat(entry.name, " does not match its size or checksum"));
}

StatusOr<std::string> Zip::ReadText(const ZipEntry& entry) {
  if (entry.size > kDefaultReadLimit) {
    return Failure(Reason::kBadPackage,
                   StrCat(entry.name, " is larger than ", FormatBytes(kDefaultReadLimit)));
  }
  std::string text;
  RETURN_IF_ERROR(Extract(entry, [&](string_view data) {
    text.append(data.data(), data.size());
    return absl::OkStatus();
  }));
  return text;
}

}  // namespace mlstack::tasks
