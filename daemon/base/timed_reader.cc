#include "daemon/base/timed_reader.h"

#include <absl/strings/ascii.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/stat.h>

#include <array>

#include "common/base/files.h"

namespace mlstack::base {
namespace {

// The list of bad pages is the longest file.
constexpr size_t kLargestSysfsFile = size_t{1} << 20U;

// A driver that lacks a feature may still create its file, and refuse the read. EPERM and EBUSY are
// not listed, since the driver returns them during a reset.
bool MeansNotOffered(int error) {
  return error == ENOENT || error == ENOTDIR || error == EINVAL || error == EOPNOTSUPP ||
         error == ENODATA;
}

Reading<std::string> ReadSysfsFile(const std::string& path, bool is_text) {
  const UniqueFd fd(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOCTTY));
  if (!fd) return {.offered = !MeansNotOffered(errno)};
  std::string contents;
  std::array<char, 4096> page;  // NOLINT(*-member-init): read() fills it.
  while (contents.size() <= kLargestSysfsFile) {
    const ssize_t count = ::read(fd.get(), page.data(), page.size());
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return {.offered = !MeansNotOffered(errno)};
    contents.append(page.data(), count);
    // The kernel returns a text attribute in one read, so a short read is complete.
    if (count == 0 || (is_text && std::cmp_less(count, page.size() / 2))) {
      return {.offered = true, .value = std::move(contents)};
    }
  }
  return {.offered = true};
}

std::pair<ino_t, mode_t> FileIdentity(const std::string& path) {
  struct stat info{};
  ::stat(path.c_str(), &info);
  return {info.st_ino, info.st_mode};
}

// The stack is small so that the C library reuses it for the next thread, and does not unmap it.
bool RunDetached(std::function<void()> work) {
  constexpr size_t kStackBytes = size_t{512} << 10U;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kStackBytes);
  pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  auto* handed_over = new std::function<void()>(std::move(work));
  const auto enter = [](void* argument) -> void* {
    const std::unique_ptr<std::function<void()>> own(static_cast<std::function<void()>*>(argument));
    ::close_range(3, ~0U, CLOSE_RANGE_UNSHARE);
    (*own)();
    return nullptr;
  };
  pthread_t thread{};
  const bool started = pthread_create(&thread, &attributes, enter, handed_over) == 0;
  pthread_attr_destroy(&attributes);
  if (!started) delete handed_over;
  return started;
}

}  // namespace

std::shared_ptr<TimedReader> TimedReader::Start(std::function<void(TimedReader&)> work,
                                                Strings avoided) {
  auto reader = std::make_shared<TimedReader>();
  reader->avoided_ = std::move(avoided);
  const auto run = [reader, work = std::move(work)] {
    work(*reader);
    const std::lock_guard lock(reader->mutex_);
    reader->done_ = true;
    reader->finished_.notify_all();
  };
  if (!RunDetached(run)) {
    // If no thread can be started, every file counts as unreadable.
    reader->hung_ = true;
    reader->hung_on_ = "(the daemon cannot start a thread)";
    run();
  }
  return reader;
}

bool TimedReader::Avoids(const std::string& path) const {
  return std::ranges::any_of(avoided_, [&](const auto& folder) { return IsWithin(path, folder); });
}

Reading<std::string> TimedReader::Read(const std::string& path, bool is_text) {
  std::unique_lock lock(mutex_);
  if (hung_ || Avoids(path)) return {.offered = true};
  path_ = path;
  read_start_ = Clock::now();
  lock.unlock();
  Reading<std::string> reading = ReadSysfsFile(path, is_text);
  lock.lock();
  path_.clear();
  return reading;
}

Reading<std::string> TimedReader::Text(const std::string& path) {
  Reading<std::string> reading = Read(path, true);
  if (!reading.value) return reading;
  std::string& text = *reading.value;
  // Archivers pad copies of sysfs files with NULs.
  text.resize(std::min(text.size(), text.find('\0')));
  absl::StripAsciiWhitespace(&text);
  if (text.empty()) reading.value.reset();
  return reading;
}

Reading<uint64_t> TimedReader::Number(const std::string& path) {
  const Reading<std::string> text = Text(path);
  return {.offered = text.offered, .value = ParseUnsigned(text.value.value_or(""))};
}

TimedReader::State TimedReader::Wait(Clock::duration patience, Clock::time_point deadline) {
  std::unique_lock lock(mutex_);
  while (!hung_ && !done_) {
    const Clock::time_point now = Clock::now();
    const Clock::time_point limit = (path_.empty() ? now : read_start_) + patience;
    if (now >= limit) {
      hung_ = true;
      hung_on_ = path_;
      hung_file_ = FileIdentity(path_);
    } else if (now >= deadline) {
      return State::kSlow;
    } else {
      finished_.wait_until(lock, std::min(limit, deadline));
    }
  }
  return hung_ ? State::kHung : State::kDone;
}

std::string TimedReader::HungOn() const {
  const std::lock_guard lock(mutex_);
  return hung_on_;
}

bool TimedReader::StillHung() const {
  const std::lock_guard lock(mutex_);
  return hung_ && !done_ && FileIdentity(hung_on_) == hung_file_;
}

}  // namespace mlstack::base
