#include "daemon/jobs/output.h"

#include <google/protobuf/io/coded_stream.h>
#include <re2/re2.h>

#include "common/base/text.h"

namespace mlstack::jobs {
namespace {

constexpr size_t kLongestLine = 2000;
constexpr size_t kTailLines = 25;
constexpr uint32_t kLargestEvent = uint32_t{64} << 20U;

}  // namespace

void LineReader::Feed(string_view data) {
  for (const char c : data) {
    if (c == '\n' || c == '\r') {
      Finish();
    } else if (partial_.size() < kLongestLine) {
      partial_ += c;
    }
  }
}

void LineReader::Finish() {
  if (partial_.empty()) return;
  static const RE2 kLogin(R"(://[^/\s]+@)", RE2::Latin1);
  if (logins_ == LoginsInOutput::kHide) RE2::GlobalReplace(&partial_, kLogin, "://");
  if (tail_.size() == kTailLines) tail_.pop_front();
  on_line_(tail_.emplace_back(Printable(partial_)));
  partial_.clear();
}

Status EventReader::Feed(string_view data) {
  buffer_.append(data.data(), data.size());
  while (true) {
    google::protobuf::io::CodedInputStream input(reinterpret_cast<const uint8_t*>(buffer_.data()),
                                                 static_cast<int>(buffer_.size()));
    uint32_t length = 0;
    const bool has_length = input.ReadVarint32(&length);
    if (has_length ? length > kLargestEvent : buffer_.size() > 10) break;
    const size_t start = input.CurrentPosition();
    if (!has_length || buffer_.size() - start < length) return absl::OkStatus();
    worker::Event event;
    if (!event.ParseFromArray(buffer_.data() + start, static_cast<int>(length))) break;
    buffer_.erase(0, start + length);
    on_event_(event);
  }
  return Failure(Reason::kInternal, "a worker's answer cannot be read");
}

}  // namespace mlstack::jobs
