#include "tests/virtual_gpu/runtime_kernels.h"

#include <array>

#include "tests/virtual_gpu/memory.h"
#include "tests/virtual_gpu/support.h"

namespace virtual_gpu {
namespace {

// ROCr's kernels work in phases of different widths, and each phase begins where the last ended.
struct CopyPosition {
  uint64_t from;
  uint64_t to;
};

template <size_t kPhases>
struct RocrCopy {
  std::array<CopyPosition, kPhases> starts;
  CopyPosition end;
  uint32_t threads;
};

struct RocrFill {
  std::array<uint64_t, 2> starts;
  uint64_t end;
  uint32_t value;
  uint32_t threads;
};

struct HipFill {
  uint64_t to;
  uint64_t pattern;
  uint32_t pattern_elements;
  uint32_t element_bytes;
  uint64_t end;
};

struct HipCopy {
  uint64_t from;
  uint64_t to;
  uint64_t bytes;
  uint32_t odd_bytes;
  uint32_t element_bytes;
  uint64_t last_element_end;
};

// Before ROCm 6. Of the four destinations, only the one for the elements' width is not null.
struct OldHipFill {
  std::array<uint64_t, 4> to_by_width;
  uint64_t pattern;
  uint32_t pattern_elements;
  uint64_t first_element;
  uint64_t patterns;
};

struct OldHipCopy {
  uint64_t from;
  uint64_t to;
  uint64_t from_offset;
  uint64_t to_offset;
  // Of 32-bit words, or of `alignment` bytes in the aligned kernel.
  uint64_t elements;
  union {
    uint32_t odd_bytes;
    uint32_t alignment;
  };
};

template <typename Arguments>
const Arguments& ArgumentsOf(const hsa_kernel_dispatch_packet_t& packet) {
  return *static_cast<const Arguments*>(packet.kernarg_address);
}

template <size_t kPhases>
bool TryRocrCopy(const hsa_kernel_dispatch_packet_t& packet) {
  const auto& copy = ArgumentsOf<RocrCopy<kPhases>>(packet);
  const uint64_t bytes = copy.end.from - copy.starts[0].from;
  if (copy.threads != packet.grid_size_x || copy.end.to - copy.starts[0].to != bytes) return false;
  Copy(copy.starts[0].to, copy.starts[0].from, bytes);
  return true;
}

// These kernels have no names. Each is told by where its arguments hold the number of threads. The
// shortest layout comes first, since an earlier launch's bytes may follow it.
void RunRocrKernel(const hsa_kernel_dispatch_packet_t& packet) {
  const auto& fill = ArgumentsOf<RocrFill>(packet);
  if (fill.threads == packet.grid_size_x)
    return Fill(fill.starts[0], fill.end - fill.starts[0], &fill.value, sizeof(fill.value));
  if (!TryRocrCopy<2>(packet) && !TryRocrCopy<4>(packet)) NotModelled("a kernel without a name");
}

void RunOldHipFill(const OldHipFill& fill) {
  for (size_t i = 0; i < fill.to_by_width.size(); ++i) {
    if (fill.to_by_width.at(i) == 0) continue;
    const uint64_t width = uint64_t{1} << i;
    const uint64_t pattern_bytes = fill.pattern_elements * width;
    Fill(fill.to_by_width.at(i) + fill.first_element * width, fill.patterns * pattern_bytes,
         &At<char>(CpuAddress(fill.pattern)), pattern_bytes);
  }
}

void RunHipFill(const hsa_kernel_dispatch_packet_t& packet) {
  const auto& fill = ArgumentsOf<HipFill>(packet);
  // The old layout has at most one of these two.
  if (fill.to == 0 || fill.pattern == 0) return RunOldHipFill(ArgumentsOf<OldHipFill>(packet));
  Fill(fill.to, fill.end - fill.to, &At<char>(CpuAddress(fill.pattern)),
       fill.pattern_elements * fill.element_bytes);
}

void RunHipCopy(const hsa_kernel_dispatch_packet_t& packet) {
  const auto& copy = ArgumentsOf<HipCopy>(packet);
  if (copy.last_element_end == copy.to + copy.bytes - copy.odd_bytes)
    return Copy(copy.to, copy.from, copy.bytes);
  // The last element is the odd bytes. The value 8 means that every element is one byte.
  const auto& old = ArgumentsOf<OldHipCopy>(packet);
  const uint64_t bytes = old.odd_bytes == 8 ? old.elements : (old.elements - 1) * 4 + old.odd_bytes;
  Copy(old.to + old.to_offset, old.from + old.from_offset, bytes);
}

}  // namespace

bool RunRuntimeKernel(const std::string& name, const hsa_kernel_dispatch_packet_t& packet) {
  if (name.empty()) {
    RunRocrKernel(packet);
  } else if (name.starts_with("__amd_rocclr_fillBuffer")) {
    RunHipFill(packet);
  } else if (name == "__amd_rocclr_copyBuffer") {
    RunHipCopy(packet);
  } else if (name == "__amd_rocclr_copyBufferAligned") {
    const auto& copy = ArgumentsOf<OldHipCopy>(packet);
    Copy(copy.to + copy.to_offset * copy.alignment, copy.from + copy.from_offset * copy.alignment,
         copy.elements * copy.alignment);
  } else {
    // This one prepares the heap for a kernel's malloc, which no kernel here calls.
    return name == "__amd_rocclr_initHeap";
  }
  return true;
}

}  // namespace virtual_gpu
