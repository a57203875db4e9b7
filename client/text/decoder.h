// Turns the bytes of a text file into UTF-8, so that files saved by PowerShell or Notepad can be
// read.
#pragma once

#include <iconv.h>

#include <memory>

#include "common/base/text.h"

namespace mlstack {

// Converts a file that begins with UTF-16's byte order mark, and passes any other file through.
class TextDecoder {
 public:
  // Takes the file's next bytes. An incomplete character is kept for the next call.
  std::string Decode(string_view bytes);

 private:
  std::unique_ptr<void, int (*)(iconv_t)> utf16_{nullptr, ::iconv_close};
  std::string pending_;
  bool at_start_ = true;
};

}  // namespace mlstack
