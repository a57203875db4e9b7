#include "gpu/probe/hip.h"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <filesystem>

#include "gpu/probe/outcome.h"

namespace mlstack::probe {
namespace {

constexpr int kMajorStep = 10'000'000;
constexpr int kMinorStep = 100'000;

// Offsets in hipDeviceProp_t, which ROCm 6 laid out anew.
struct PropertyLayout {
  size_t memory;
  size_t processors;
  size_t target;
};
constexpr PropertyLayout kOldLayout = {.memory = 256, .processors = 336, .target = 396};
constexpr PropertyLayout kNewLayout = {.memory = 288, .processors = 388, .target = 1160};

}  // namespace

Hip::Hip(std::string library_path)
    : path(std::move(library_path)), library(::dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) {
  if (library == nullptr) throw Stop(kNoRuntime, "the HIP runtime does not load: ", ::dlerror());
  const auto bind = [&]<typename Function>(Function& function, const char* name) {
    function = reinterpret_cast<Function>(::dlsym(library, name));
    if (function == nullptr) throw Stop(kNoRuntime, path, " is no HIP runtime: it lacks ", name);
  };
  int (*get_version)(int*) = nullptr;
  bind(get_version, "hipRuntimeGetVersion");
  bind(init_, "hipInit");
  bind(count_devices_, "hipGetDeviceCount");
  bind(pci_of_, "hipDeviceGetPCIBusId");
  bind(error_name_, "hipGetErrorName");
  // The unsuffixed hipGetDeviceProperties keeps the old layout in later runtimes too.
  constexpr char kNewProperties[] = "hipGetDevicePropertiesR0600";
  new_properties_ = ::dlsym(library, kNewProperties) != nullptr;
  bind(properties_of_, new_properties_ ? kNewProperties : "hipGetDeviceProperties");
  bind(set_device, "hipSetDevice");
  bind(synchronize, "hipDeviceSynchronize");
  bind(memory_info, "hipMemGetInfo");
  bind(allocate, "hipMalloc");
  bind(free, "hipFree");
  bind(allocate_page_locked, "hipHostMalloc");
  bind(free_page_locked, "hipHostFree");
  bind(fill, "hipMemset");
  bind(copy, "hipMemcpy");
  bind(copy_peer, "hipMemcpyPeer");
  bind(can_access_peer, "hipDeviceCanAccessPeer");
  bind(enable_peer, "hipDeviceEnablePeerAccess");
  bind(load_module, "hipModuleLoadData");
  bind(find_kernel, "hipModuleGetFunction");
  bind(launch, "hipModuleLaunchKernel");
  if (get_version(&version) != 0) version = 0;
}

std::string Hip::VersionText() const {
  return Text(version / kMajorStep, ".", version % kMajorStep / kMinorStep, ".",
              version % kMinorStep);
}

bool Hip::IsAtLeast(int major, int minor) const {
  return version >= major * kMajorStep + minor * kMinorStep;
}

std::string Hip::Explain(int code) const {
  const char* name = error_name_(code);
  return Text(name != nullptr ? name : "error", " (", code, ")");
}

void Hip::Check(int code, const char* call) const {
  constexpr int kOutOfMemory = 2;
  constexpr std::array kUnfitCode = {98, 200, 209, 218};
  if (code == 0) return;
  const bool unfit = std::ranges::count(kUnfitCode, code) > 0;
  throw Stop(code == kOutOfMemory ? kNoMemory : (unfit ? kNoKernel : kError), call, " gave ",
             Explain(code));
}

Device Hip::Describe(int index) const {
  constexpr size_t kLongestName = 255;
  // Far larger than any version of the struct.
  alignas(8) std::array<char, 8192> properties{};
  std::array<char, 64> pci{};
  Check(properties_of_(properties.data(), index), "hipGetDeviceProperties");
  Check(pci_of_(pci.data(), pci.size() - 1, index), "hipDeviceGetPCIBusId");
  const auto text_at = [&](size_t offset) {
    return std::string(&properties.at(offset), ::strnlen(&properties.at(offset), kLongestName));
  };
  const PropertyLayout& layout = new_properties_ ? kNewLayout : kOldLayout;
  const std::string target = text_at(layout.target);
  Device device{.index = index,
                .pci = pci.data(),
                .name = text_at(0),
                .gfx = target.substr(0, target.find(':'))};
  std::ranges::transform(device.pci, device.pci.begin(), ::tolower);
  std::memcpy(&device.memory_bytes, &properties.at(layout.memory), sizeof(device.memory_bytes));
  std::memcpy(&device.processors, &properties.at(layout.processors), sizeof(device.processors));
  return device;
}

std::vector<Device> Hip::Devices() const {
  int count = 0;
  // Without a device, ROCm 5's hipInit returns a misleading error, and hipGetDeviceCount the right
  // one.
  const int started = init_(0);
  const int counted = count_devices_(&count);
  if (const int code = counted != 0 ? counted : started; code != 0 || count <= 0)
    StopUnseen(Text("the HIP runtime sees no GPU", code != 0 ? ": " + Explain(code) : ""));
  std::vector<Device> devices;
  devices.reserve(count);
  for (int index = 0; index < count; ++index) devices.push_back(Describe(index));
  return devices;
}

void StopUnseen(const std::string& detail) {
  std::vector<std::string> nodes = {"/dev/kfd", "/dev/dxg"};
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator("/dev/dri", ignored)) {
    if (entry.path().filename().string().starts_with("renderD")) nodes.push_back(entry.path());
  }
  for (const std::string& node : nodes) {
    if (::access(node.c_str(), R_OK | W_OK) != 0 && (errno == EACCES || errno == EPERM))
      throw Stop(kNoPermission, "no permission to open ", node, "; ", detail);
  }
  throw Stop(kNoDevice, detail);
}

}  // namespace mlstack::probe
