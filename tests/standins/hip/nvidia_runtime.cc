// Stands in for libamdhip64 by forwarding to NVIDIA's driver, so that the probe and its kernels can
// run on real silicon. Whatever code object it is given, it loads the same kernels as PTX.

#include <cuda.h>

#include <array>
#include <cstdio>
#include <cstring>
#include <vector>

#include "common/base/include_file.h"

MLSTACK_INCLUDE_FILE(kernels_as_ptx, MLSTACK_PTX_PATH);

namespace {

// By device. The error codes that the probe tells apart are the same in both.
std::vector<CUcontext> contexts;

CUdeviceptr Address(const void* memory) { return reinterpret_cast<CUdeviceptr>(memory); }

}  // namespace

#define FORWARD(call) \
  if (const CUresult result = (call); result != CUDA_SUCCESS) return result

extern "C" {

int hipRuntimeGetVersion(int* version) {
  *version = 70200000;
  return 0;
}

const char* hipGetErrorName(int code) {
  const char* name = nullptr;
  cuGetErrorName(static_cast<CUresult>(code), &name);
  return name;
}

int hipGetDeviceCount(int* count) { return cuDeviceGetCount(count); }

int hipInit(unsigned flags) {
  int count = 0;
  FORWARD(cuInit(flags));
  FORWARD(cuDeviceGetCount(&count));
  contexts.resize(count);
  for (int device = 0; device < count; ++device)
    FORWARD(cuDevicePrimaryCtxRetain(&contexts[device], device));
  return 0;
}

int hipDeviceGetPCIBusId(char* pci, int length, int device) {
  return cuDeviceGetPCIBusId(pci, length, device);
}

int hipGetDevicePropertiesR0600(char* properties, int device) {
  std::array<char, 200> name{};
  size_t memory = 0;
  int processors = 0;
  FORWARD(cuDeviceGetName(name.data(), name.size(), device));
  FORWARD(cuDeviceTotalMem(&memory, device));
  FORWARD(cuDeviceGetAttribute(&processors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device));
  (void)std::snprintf(properties, 256, "%s through a stand-in, not an AMD GPU", name.data());
  std::memcpy(properties + 288, &memory, sizeof(memory));
  std::memcpy(properties + 388, &processors, sizeof(processors));
  // Any target for which the probe has a code object.
  (void)std::snprintf(properties + 1160, 256, "%s", "gfx1100");
  return 0;
}

int hipSetDevice(int device) { return cuCtxSetCurrent(contexts.at(device)); }
int hipDeviceSynchronize() { return cuCtxSynchronize(); }
int hipMemGetInfo(size_t* free, size_t* total) { return cuMemGetInfo(free, total); }
int hipMalloc(CUdeviceptr* memory, size_t bytes) { return cuMemAlloc(memory, bytes); }
int hipFree(void* memory) { return cuMemFree(Address(memory)); }
int hipHostMalloc(void** memory, size_t bytes, unsigned /*flags*/) {
  return cuMemAllocHost(memory, bytes);
}
int hipHostFree(void* memory) { return cuMemFreeHost(memory); }
int hipMemset(void* memory, int byte, size_t bytes) {
  return cuMemsetD8(Address(memory), byte, bytes);
}

int hipMemcpy(void* to, const void* from, size_t bytes, int kind) {
  if (kind == 1) return cuMemcpyHtoD(Address(to), from, bytes);
  if (kind == 2) return cuMemcpyDtoH(to, Address(from), bytes);
  return cuMemcpyDtoD(Address(to), Address(from), bytes);
}

int hipDeviceCanAccessPeer(int* can, int device, int peer) {
  return cuDeviceCanAccessPeer(can, device, peer);
}
int hipDeviceEnablePeerAccess(int peer, unsigned flags) {
  return cuCtxEnablePeerAccess(contexts.at(peer), flags);
}

int hipMemcpyPeer(void* to, int to_device, const void* from, int from_device, size_t bytes) {
  return cuMemcpyPeer(Address(to), contexts.at(to_device), Address(from), contexts.at(from_device),
                      bytes);
}

int hipModuleLoadData(CUmodule* module, const void* /*image*/) {
  return cuModuleLoadData(module, kernels_as_ptx);
}

int hipModuleGetFunction(CUfunction* kernel, CUmodule module, const char* name) {
  return cuModuleGetFunction(kernel, module, name);
}

int hipModuleLaunchKernel(CUfunction kernel, unsigned x, unsigned y, unsigned z, unsigned block_x,
                          unsigned block_y, unsigned block_z, unsigned shared_bytes,
                          CUstream stream, void** parameters, void** extra) {
  return cuLaunchKernel(kernel, x, y, z, block_x, block_y, block_z, shared_bytes, stream,
                        parameters, extra);
}

}  // extern "C"
