// Loads a HIP runtime with dlopen, so that one probe program works with any ROCm version.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace mlstack::probe {

// A GPU, or a partition of one, as the runtime describes it.
struct Device {
  int index = 0;
  std::string pci;
  int partition = 0;
  std::string name;
  // The processor without its features, such as "gfx90a".
  std::string gfx;
  uint64_t memory_bytes = 0;
  // The number of compute units. On RDNA, the runtime counts each pair as one.
  uint32_t processors = 0;
  bool integrated = false;
  bool shares_memory = false;
};

// The few calls that are the same from ROCm 5 to 10. Each returns 0 or an error code.
struct Hip {
  // Throws NO_RUNTIME. The library is never unloaded.
  explicit Hip(std::string library_path);

  // Throws unless `code` is 0.
  void Check(int code, const char* call) const;
  std::string Explain(int code) const;
  // Starts the runtime and lists its devices. Throws NO_DEVICE or NO_PERMISSION if there are none.
  std::vector<Device> Devices() const;
  // "6.3.42134".
  std::string VersionText() const;
  bool IsAtLeast(int major, int minor) const;

  static constexpr int kToDevice = 1, kToHost = 2, kOnDevice = 3;

  const std::string path;
  void* library = nullptr;
  int version = 0;
  int (*set_device)(int) = nullptr;
  int (*synchronize)() = nullptr;
  int (*memory_info)(size_t* free, size_t* total) = nullptr;
  int (*allocate)(void**, size_t) = nullptr;
  int (*free)(void*) = nullptr;
  int (*allocate_page_locked)(void**, size_t, unsigned flags) = nullptr;
  int (*free_page_locked)(void*) = nullptr;
  int (*fill)(void*, int, size_t) = nullptr;
  int (*copy)(void* to, const void* from, size_t, int kind) = nullptr;
  int (*copy_peer)(void* to, int to_device, const void* from, int from_device, size_t) = nullptr;
  int (*can_access_peer)(int* can, int device, int peer) = nullptr;
  int (*enable_peer)(int peer, unsigned flags) = nullptr;
  int (*load_module)(void**, const void* image) = nullptr;
  int (*find_kernel)(void**, void* module, const char* name) = nullptr;
  int (*launch)(void* kernel, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                unsigned shared_bytes, void* stream, void** arguments, void** extra) = nullptr;

 private:
  Device Describe(int index) const;

  int (*init_)(unsigned) = nullptr;
  int (*count_devices_)(int*) = nullptr;
  int (*pci_of_)(char*, int length, int device) = nullptr;
  int (*properties_of_)(void*, int) = nullptr;
  const char* (*error_name_)(int) = nullptr;
  bool new_properties_ = false;
};

// Throws NO_PERMISSION if a device node is closed to this user, and else NO_DEVICE.
[[noreturn]] void StopUnseen(const std::string& detail);

}  // namespace mlstack::probe
