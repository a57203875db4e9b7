#include "client/render/progress.h"

#include <absl/strings/str_format.h>

#include "client/render/terminal.h"
#include "common/base/files.h"

namespace mlstack {
namespace {

constexpr auto kRateWindow = std::chrono::seconds(5);
constexpr auto kLineEvery = std::chrono::seconds(5);
constexpr size_t kMostFileBars = 5;

std::string Amount(uint64_t done, std::optional<uint64_t> total) {
  return total ? StrCat(FormatBytes(done), " of ", FormatBytes(*total)) : FormatBytes(done);
}

template <typename Counted>
std::optional<uint64_t> TotalOf(const Counted& counted) {
  return counted.has_total_bytes() ? std::optional(counted.total_bytes()) : std::nullopt;
}

template <typename Counted>
std::string Bar(const std::string& label, const Counted& counted, const std::string& text,
                size_t width) {
  const size_t label_width = width >= 100 ? 28 : 14;
  const size_t cells = std::clamp<size_t>(width, 72, 110) - 64 - (label_width - 14) / 2;
  const uint64_t total = std::max<uint64_t>(counted.total_bytes(), counted.done_bytes());
  const size_t filled = counted.total_bytes() == 0 ? 0 : cells * counted.done_bytes() / total;
  return absl::StrFormat("%-*.*s [%s%s] %s", label_width, label_width, Printable(label),
                         std::string(filled, '#'), std::string(cells - filled, '.'), text)
      .substr(0, width - 1);
}

}  // namespace

std::string ProgressText(const v1::Progress& progress, std::optional<double> bytes_per_second) {
  std::string text = Amount(progress.done_bytes(), TotalOf(progress));
  if (!bytes_per_second) return text;
  absl::StrAppend(&text, ", ", FormatBytes(static_cast<uint64_t>(*bytes_per_second)), "/s");
  if (progress.total_bytes() > progress.done_bytes() && *bytes_per_second >= 1) {
    const auto left = static_cast<double>(progress.total_bytes() - progress.done_bytes());
    absl::StrAppend(&text, ", ", FormatSeconds(left / *bytes_per_second), " left");
  }
  return text;
}

Strings ProgressBars(const v1::Progress& progress, std::optional<double> bytes_per_second,
                     size_t width) {
  Strings bars;
  for (const v1::Transfer& file : progress.files()) {
    if (bars.size() == kMostFileBars) break;
    bars.push_back(Bar(file.name(), file, Amount(file.done_bytes(), TotalOf(file)), width));
  }
  bars.push_back(Bar("total", progress, ProgressText(progress, bytes_per_second), width));
  return bars;
}

std::optional<double> RateMeter::Rate(uint64_t done_bytes) {
  const Clock::time_point now = Clock::now();
  if (!samples_.empty() && done_bytes < samples_.back().second) samples_.clear();
  samples_.emplace_back(now, done_bytes);
  while (samples_.size() > 2 && now - samples_.front().first > kRateWindow) samples_.pop_front();
  const double seconds = std::chrono::duration<double>(now - samples_.front().first).count();
  if (seconds < 0.05) return std::nullopt;
  return static_cast<double>(done_bytes - samples_.front().second) / seconds;
}

void ProgressView::Show(const v1::Progress& progress) {
  const std::optional<double> rate = meter_.Rate(progress.done_bytes());
  const bool ended = progress.has_total_bytes() && progress.done_bytes() >= progress.total_bytes();
  if (std::exchange(reported_end_, ended) && ended) return;
  if (ended) {
    Clear();
    Say(StrCat("Downloaded ", ProgressText(progress, rate)));
    meter_ = {};
  } else if (CanRedraw()) {
    const Strings bars = ProgressBars(progress, rate, TerminalWidth());
    // One write that goes over the old lines does not flicker.
    const std::string up = lines_drawn_ > 0 ? StrCat("\x1b[", lines_drawn_, "A") : "";
    WriteAll(STDERR_FILENO, StrCat(up, absl::StrJoin(bars, "\x1b[K\n"), "\x1b[K\n\x1b[J"), "")
        .IgnoreError();
    lines_drawn_ = bars.size();
  } else if (Clock::now() - last_line_ >= kLineEvery) {
    last_line_ = Clock::now();
    Say(StrCat("Downloading: ", ProgressText(progress, rate)));
  }
}

void ProgressView::Clear() {
  if (lines_drawn_ == 0) return;
  WriteAll(STDERR_FILENO, StrCat("\r\x1b[", std::exchange(lines_drawn_, 0), "A\x1b[J"), "")
      .IgnoreError();
}

}  // namespace mlstack
