#include "daemon/health/journal.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <systemd/sd-journal.h>

#include "common/base/files.h"

namespace mlstack::health {
namespace {

// Past this many untaken lines, the rest wait in the journal.
constexpr size_t kMostWaitingLines = 2000;
// libsystemd keeps the pages that it has read mapped, so the journal is reopened after this many
// entries.
constexpr size_t kEntriesPerOpening = 500;
// The pause between reads. A busy journal changes all the time, and a missing one seldom appears.
constexpr auto kJournalRest = std::chrono::seconds(2);

// libsystemd wants each journal used by one thread only.
class JournalReader {
 public:
  JournalReader(std::string sysroot, std::string cursor, int64_t earliest)
      : sysroot_(std::move(sysroot)), cursor_(std::move(cursor)), earliest_(earliest) {}

  bool available() const { return journal_ != nullptr; }
  const std::string& cursor() const { return cursor_; }
  int descriptor() const { return journal_ ? sd_journal_get_fd(journal_.get()) : -1; }

  // Appends the next lines, and returns whether the end of the journal was reached.
  bool Read(std::vector<KernelLine>& lines) {
    const auto now = std::chrono::steady_clock::now();
    if (journal_ ? entries_ >= kEntriesPerOpening : now >= next_try_) {
      next_try_ = now + kJournalRest;
      Reopen();
    }
    if (!journal_) return true;
    sd_journal_process(journal_.get());
    const size_t before = entries_;
    while (entries_ < kEntriesPerOpening && sd_journal_next(journal_.get()) > 0) {
      if (!cursor_.empty() && sd_journal_test_cursor(journal_.get(), cursor_.c_str()) > 0) continue;
      ++entries_;
      AddLine(lines);
    }
    if (char* cursor = nullptr;
        entries_ > before && sd_journal_get_cursor(journal_.get(), &cursor) >= 0) {
      cursor_ = cursor;
      std::free(cursor);
    }
    return entries_ < kEntriesPerOpening;
  }

 private:
  void Reopen() {
    journal_.reset();
    entries_ = 0;
    sd_journal* opened = nullptr;
    const int result = sysroot_ == "/"
                           ? sd_journal_open(&opened, SD_JOURNAL_LOCAL_ONLY | SD_JOURNAL_SYSTEM)
                           : sd_journal_open_directory(&opened, sysroot_.c_str(),
                                                       SD_JOURNAL_OS_ROOT | SD_JOURNAL_SYSTEM);
    if (result < 0) return;
    journal_.reset(opened);
    // A journal without kernel lines is useless in a container. On a host, they may only have been
    // rotated away.
    const bool on_hardware = !Exists(JoinPath(sysroot_, "run/systemd/container"));
    const bool readable = sd_journal_next(opened) > 0;
    sd_journal_add_match(opened, "_TRANSPORT=kernel", 0);
    sd_journal_seek_head(opened);
    if (!readable || (!on_hardware && sd_journal_next(opened) <= 0)) {
      journal_.reset();
      return;
    }
    // This call makes libsystemd watch for new journal files.
    sd_journal_get_fd(opened);
    if (!cursor_.empty() && sd_journal_seek_cursor(opened, cursor_.c_str()) >= 0) return;
    // If the clock is fast, `earliest_` is after the last entry, and seeking to it would skip new
    // lines.
    const uint64_t from = std::max<int64_t>(earliest_, 0) * 1'000'000;
    uint64_t last = 0;
    sd_journal_seek_tail(opened);
    if (sd_journal_previous(opened) > 0 && sd_journal_get_realtime_usec(opened, &last) >= 0 &&
        last < from) {
      return;
    }
    sd_journal_seek_realtime_usec(opened, std::min(from, last));
  }

  void AddLine(std::vector<KernelLine>& lines) const {
    constexpr size_t kFieldName = sizeof("MESSAGE=") - 1;
    constexpr size_t kLongestLine = 1024;
    const void* data = nullptr;
    size_t size = 0;
    if (sd_journal_get_data(journal_.get(), "MESSAGE", &data, &size) < 0) return;
    const string_view text =
        string_view(static_cast<const char*>(data), size).substr(kFieldName, kLongestLine);
    if (!MayBeAboutGpus(text)) return;
    KernelLine& line = lines.emplace_back(KernelLine{.text = std::string(text)});
    uint64_t microseconds = 0;
    sd_journal_get_realtime_usec(journal_.get(), &microseconds);
    line.time = static_cast<int64_t>(microseconds / 1'000'000);
    if (sd_id128_t boot{}; sd_journal_get_monotonic_usec(journal_.get(), nullptr, &boot) >= 0) {
      std::array<char, SD_ID128_STRING_MAX> id{};
      line.boot_id = sd_id128_to_string(boot, id.data());
    }
  }

  const std::string sysroot_;
  std::string cursor_;
  const int64_t earliest_;
  std::unique_ptr<sd_journal, void (*)(sd_journal*)> journal_{nullptr, sd_journal_close};
  size_t entries_ = 0;
  std::chrono::steady_clock::time_point next_try_;
};

}  // namespace

Journal::Journal(std::string sysroot, std::string cursor, int64_t earliest,
                 std::function<void()> on_lines)
    : on_lines_(std::move(on_lines)),
      wake_(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)),
      news_{.cursor = std::move(cursor)},
      thread_([this, root = std::move(sysroot), earliest] { Follow(root, earliest); }) {}

Journal::~Journal() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  ::eventfd_write(wake_.get(), 1);
  thread_.join();
}

Journal::News Journal::Take(std::chrono::milliseconds patience) {
  std::unique_lock lock(mutex_);
  // If the last request is still unanswered, the disk has stalled, so do not wait again.
  const bool stalled = answered_ < asked_;
  const uint64_t question = ++asked_;
  ::eventfd_write(wake_.get(), 1);
  if (!stalled) read_.wait_for(lock, patience, [&] { return answered_ >= question; });
  if (news_.lines.size() >= kMostWaitingLines) ::eventfd_write(wake_.get(), 1);
  return {.state = news_.state, .lines = std::exchange(news_.lines, {}), .cursor = news_.cursor};
}

void Journal::Follow(const std::string& sysroot, int64_t earliest) {
  std::unique_lock lock(mutex_);
  JournalReader reader(sysroot, news_.cursor, earliest);
  while (!stopping_) {
    const uint64_t question = asked_;
    bool at_end = false;
    while (!at_end && !stopping_ && news_.lines.size() < kMostWaitingLines) {
      lock.unlock();
      std::vector<KernelLine> lines;
      at_end = reader.Read(lines);
      lock.lock();
      std::ranges::move(lines, std::back_inserter(news_.lines));
      news_.cursor = reader.cursor();
    }
    if (at_end) news_.state = reader.available() ? LogState::kFollowed : LogState::kUnavailable;
    answered_ = question;
    read_.notify_all();
    const bool has_lines = !news_.lines.empty();
    lock.unlock();

    if (has_lines) on_lines_();
    std::array<pollfd, 2> polled = {pollfd{.fd = wake_.get(), .events = POLLIN},
                                    pollfd{.fd = reader.descriptor(), .events = POLLIN}};
    if (::poll(polled.data(), 1, std::chrono::milliseconds(kJournalRest).count()) == 0) {
      ::poll(polled.data(), polled.size(), -1);
    }
    eventfd_t count = 0;
    ::eventfd_read(wake_.get(), &count);
    lock.lock();
  }
}

}  // namespace mlstack::health
