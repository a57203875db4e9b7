// Reads a zip file, local or remote. libzip parses the structure, and ISA-L inflates, about three
// times as fast as zlib.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "common/base/status.h"

struct zip;

namespace mlstack::tasks {

struct ZipEntry {
  uint64_t index = 0;
  std::string name;
  uint64_t size = 0;
  bool executable = false;
  uint32_t crc = 0;
};

// Not thread-safe.
class Zip {
 public:
  // Fills the whole buffer from that offset.
  using Reader = std::function<Status(uint64_t, std::span<char>)>;
  using Sink = std::function<Status(string_view)>;

  static StatusOr<std::unique_ptr<Zip>> Open(Reader reader, uint64_t size);
  static StatusOr<std::unique_ptr<Zip>> OpenFile(const std::string& path);
  ~Zip();
  Zip(const Zip&) = delete;
  Zip& operator=(const Zip&) = delete;

  StatusOr<std::vector<ZipEntry>> Entries();
  // Streams one entry to `sink`, never past its declared size, and checks the size and the CRC.
  Status Extract(const ZipEntry& entry, const Sink& sink);
  StatusOr<std::string> ReadText(const ZipEntry& entry);

 private:
  struct Source;

  Zip();
  Status Damaged(string_view what) const;

  std::unique_ptr<Source> source_;
  zip* archive_ = nullptr;
  std::string input_;
  std::string output_;
};

}  // namespace mlstack::tasks
