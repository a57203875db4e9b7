#pragma once

#if __has_include(<catch2/catch_all.hpp>)
#include <catch2/catch_all.hpp>
#else
#include <catch2/catch.hpp>
#endif

#include <absl/strings/match.h>

#include <random>

#include "common/base/text.h"

namespace mlstack::testing {

// For property tests, which draw the same cases on every run.
class Random {
 public:
  size_t Below(size_t limit) { return engine_() % limit; }
  bool Coin() { return Below(2) == 0; }
  template <typename Range>
  auto Pick(const Range& items) {
    return *std::next(items.begin(), static_cast<std::ptrdiff_t>(Below(items.size())));
  }

  // `text` with a few bytes changed, added or dropped.
  std::string Mangle(std::string text) {
    for (size_t edits = 1 + Below(4); edits > 0; --edits) {
      const size_t at = Below(text.size() + 1);
      const char byte = Coin() || text.empty() ? static_cast<char>(Below(256)) : Pick(text);
      text.replace(at, Below(3), Below(2), byte);
    }
    return text;
  }

 private:
  std::mt19937_64 engine_{20261225};
};

// Whether it is an error whose message or hint holds `text`.
inline bool Says(const Status& status, string_view text) {
  const std::string all = StrCat(status.message(), "\n", HintOf(status).value_or(""));
  UNSCOPED_INFO(all);
  return !status.ok() && absl::StrContains(all, text);
}

// A folder that is removed with the object.
class TempDir {
 public:
  TempDir();
  ~TempDir();
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;

  const std::string& path() const { return path_; }
  // Writes a file, with its parents, and gives its path.
  std::string Write(const std::string& name, string_view text = "") const;

 private:
  std::string path_ = "/tmp/mlstack-unit-XXXXXX";
};

}  // namespace mlstack::testing
