// Allocates memory, copies data and launches kernels on one GPU, for the probe's tests.
#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "gpu/probe/code.h"
#include "gpu/probe/kernels/arguments.h"
#include "gpu/probe/outcome.h"
#include "gpu/probe/report.h"

namespace mlstack::probe {

inline constexpr size_t kMiB = size_t{1} << 20U;

struct Buffer {
  std::unique_ptr<char, int (*)(void*)> memory;
  size_t bytes = 0;

  char* get() const { return memory.get(); }
};

// Every call throws Stop if the runtime returns an error.
class Gpu {
 public:
  Gpu(const Hip& hip, Device device, KernelCache cache)
      : hip_(hip), device_(std::move(device)), cache_(std::move(cache)) {}

  const Hip& hip() const { return hip_; }
  const Device& device() const { return device_; }
  // Returns where the kernels came from, or "" if none was used since the last call.
  std::string TakeKernelOrigin() { return std::exchange(origin_, ""); }

  // Makes this GPU the calling thread's current device.
  void Select() const;
  // Fills the new buffer with one bits, a NaN, so that a kernel that writes nothing cannot pass.
  Buffer Allocate(size_t bytes) const;
  Buffer AllocatePageLocked(size_t bytes) const;
  size_t FreeBytes() const;
  void Fill(const Buffer& buffer, int byte) const;
  void Copy(void* to, const void* from, size_t bytes, int kind) const;
  void Synchronize() const;

  bool HasKernel(const std::string& name);
  void Launch(const std::string& name, size_t blocks, kernel::Arguments arguments);
  // Launches a kernel with one thread for every 16 bytes.
  void Stream(const std::string& name, size_t bytes, const kernel::Arguments& arguments) {
    Launch(name, bytes / 16 / kernel::kBlock, arguments);
  }
  // Returns the mismatches found by the comparing kernels that `launch` starts. `launch` must pass
  // `out` to them.
  kernel::Mismatches Compare(const std::function<void(void* out)>& launch) const;

  // Write and Read work piece by piece, so the host never holds a large buffer whole.
  template <typename T, typename ValueAt>
  void Write(const Buffer& buffer, ValueAt value_at) const {
    InPieces<T>(buffer, [&](size_t first, std::vector<T>& piece) {
      for (size_t i = 0; i < piece.size(); ++i) piece[i] = value_at(first + i);
      Copy(buffer.get() + first * sizeof(T), piece.data(), piece.size() * sizeof(T),
           Hip::kToDevice);
    });
  }
  template <typename T, typename Visit>
  void Read(const Buffer& buffer, Visit visit) const {
    Synchronize();
    InPieces<T>(buffer, [&](size_t first, std::vector<T>& piece) {
      Copy(piece.data(), buffer.get() + first * sizeof(T), piece.size() * sizeof(T), Hip::kToHost);
      for (size_t i = 0; i < piece.size(); ++i) visit(first + i, piece[i]);
    });
  }

 private:
  Buffer AllocateBare(size_t bytes) const;

  template <typename T, typename Each>
  static void InPieces(const Buffer& buffer, Each each) {
    const size_t count = buffer.bytes / sizeof(T);
    std::vector<T> piece;
    for (size_t first = 0; first < count; first += piece.size()) {
      piece.resize(std::min(8 * kMiB / sizeof(T), count - first));
      each(first, piece);
    }
  }

  const Hip& hip_;
  const Device device_;
  const KernelCache cache_;
  std::optional<Module> module_;
  // Why the kernels could not be loaded. It is kept so that hipRTC is tried only once.
  std::string no_module_;
  std::string origin_;
  std::map<std::string, void*> kernels_;
};

}  // namespace mlstack::probe
