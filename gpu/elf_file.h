#pragma once

#include <optional>
#include <string>

#include "common/base/text.h"
#include "gpu/file_span.h"

namespace mlstack {

// What an ELF file says of itself. Nothing in it is run.
struct ElfFile {
  // Set if it is a code object for an AMD GPU.
  std::optional<std::string> gpu_target;
  std::optional<FileSpan> fatbin;
  std::optional<FileSpan> kpack_reference;

  std::string soname;
  Strings needed;
  Strings rpath;
  Strings runpath;
  // Symbol versions, such as GLIBCXX_3.4.30.
  Strings versions_needed;
  Strings versions_defined;

  bool executable_stack = false;
  // Where the flags of PT_GNU_STACK are, if it has that header.
  std::optional<uint64_t> stack_flags_at;
};

bool IsElf(string_view head);
// DATA_LOSS if it is damaged.
StatusOr<ElfFile> ReadElf(const FileSpan& file);
// Without the spans, since the file is closed again.
StatusOr<ElfFile> ReadElf(const std::string& path);

}  // namespace mlstack
