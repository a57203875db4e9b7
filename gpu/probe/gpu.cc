#include "gpu/probe/gpu.h"

namespace mlstack::probe {

void Gpu::Select() const { hip_.Check(hip_.set_device(device_.index), "hipSetDevice"); }

Buffer Gpu::AllocateBare(size_t bytes) const {
  void* memory = nullptr;
  hip_.Check(hip_.allocate(&memory, bytes), "hipMalloc");
  return {.memory = {static_cast<char*>(memory), hip_.free}, .bytes = bytes};
}

Buffer Gpu::Allocate(size_t bytes) const {
  // The runtime allocates its own code and scratch memory as it first needs them, and crashes if it
  // cannot. So a buffer is taken only if this much more can be had beside it.
  constexpr size_t kRuntimeReserve = 24 * kMiB;
  Buffer buffer = AllocateBare(bytes);
  AllocateBare(kRuntimeReserve);
  Fill(buffer, 0xff);
  return buffer;
}

Buffer Gpu::AllocatePageLocked(size_t bytes) const {
  void* memory = nullptr;
  hip_.Check(hip_.allocate_page_locked(&memory, bytes, 0), "hipHostMalloc");
  return {.memory = {static_cast<char*>(memory), hip_.free_page_locked}, .bytes = bytes};
}

size_t Gpu::FreeBytes() const {
  size_t free = 0;
  size_t total = 0;
  hip_.Check(hip_.memory_info(&free, &total), "hipMemGetInfo");
  return free;
}

void Gpu::Fill(const Buffer& buffer, int byte) const {
  hip_.Check(hip_.fill(buffer.get(), byte, buffer.bytes), "hipMemset");
  Synchronize();
}

void Gpu::Copy(void* to, const void* from, size_t bytes, int kind) const {
  hip_.Check(hip_.copy(to, from, bytes, kind), "hipMemcpy");
  ReportAlive();
}

void Gpu::Synchronize() const {
  hip_.Check(hip_.synchronize(), "hipDeviceSynchronize");
  ReportAlive();
}

bool Gpu::HasKernel(const std::string& name) {
  if (!module_ && no_module_.empty()) {
    try {
      module_ = LoadKernels(hip_, device_.gfx, cache_);
    } catch (const Stop& stop) {
      no_module_ = stop.what();
    }
  }
  if (!module_) throw Stop(kNoKernel, no_module_);
  origin_ = module_->origin;
  void*& kernel = kernels_[name];
  return kernel != nullptr || hip_.find_kernel(&kernel, module_->handle, name.c_str()) == 0;
}

void Gpu::Launch(const std::string& name, size_t blocks, kernel::Arguments arguments) {
  if (!HasKernel(name)) throw Stop(kNoKernel, "the runtime does not find the kernel ", name);
  void* argument = &arguments;
  hip_.Check(hip_.launch(kernels_[name], blocks, 1, 1, kernel::kBlock, 1, 1, 0, nullptr, &argument,
                         nullptr),
             "hipModuleLaunchKernel");
}

kernel::Mismatches Gpu::Compare(const std::function<void(void* out)>& launch) const {
  kernel::Mismatches found{};
  const Buffer out = AllocateBare(sizeof(found));
  Fill(out, 0);
  launch(out.get());
  Synchronize();
  Copy(&found, out.get(), sizeof(found), Hip::kToHost);
  return found;
}

}  // namespace mlstack::probe
