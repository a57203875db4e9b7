#include "daemon/hardware/probe.h"

#include <absl/strings/match.h>
#include <absl/strings/str_format.h>
#include <absl/strings/strip.h>

#include "common/files.h"
#include "common/kfd.h"
#include "daemon/hardware/distro.h"
#include "daemon/hardware/names.h"
#include "daemon/hardware/sensors.h"

namespace mlstack {
namespace {

constexpr uint64_t kAmd = 0x1002;

std::optional<uint64_t> ReadHex(const std::string& path) {
  return ParseHex(ReadValue(path).value_or(""));
}

std::optional<std::string> ReadText(const std::string& path) {
  const auto value = ReadValue(path);
  return value ? std::optional(Printable(*value)) : std::nullopt;
}

std::optional<std::string> DriverOf(const std::string& device) {
  const auto link = ReadLink(JoinPath(device, "driver"));
  return link ? std::optional(Printable(BaseName(*link))) : std::nullopt;
}

class Prober {
 public:
  Prober(const std::string& sysroot, const Catalog& catalog, Sensors sensors)
      : sysroot_(sysroot), catalog_(catalog), sensors_(sensors), nodes_(ReadKfdNodes(sysroot)) {}

  void AddDevice(const std::string& device, v1::Machine& machine) const {
    constexpr uint64_t kDisplay = 0x03;
    constexpr uint64_t kAccelerator = 0x12;
    const uint64_t kind = ReadHex(JoinPath(device, "class")).value_or(0) >> 16U;
    if (kind != kDisplay && kind != kAccelerator) return;
    const uint64_t vendor = ReadHex(JoinPath(device, "vendor")).value_or(0);
    const std::string id = absl::StrFormat("%04x", ReadHex(JoinPath(device, "device")).value_or(0));
    if (vendor == kAmd) {
      *machine.add_gpus() = ReadGpu(device, id);
    } else if (kind == kDisplay) {
      const std::string vendor_id = absl::StrFormat("%04x", vendor);
      v1::OtherGpu& other = *machine.add_other_gpus();
      other.set_pci(BaseName(device));
      other.set_vendor_id("0x" + vendor_id);
      other.set_device_id("0x" + id);
      if (const std::string* name = Find(catalog_.vendor(), vendor_id)) other.set_vendor(*name);
      if (const auto driver = DriverOf(device)) other.set_driver(*driver);
    }
  }

 private:
  v1::Gpu ReadGpu(const std::string& device, const std::string& id) const {
    v1::Gpu gpu;
    gpu.set_pci(BaseName(device));
    gpu.set_device_id("0x" + id);
    if (const auto driver = DriverOf(device)) gpu.set_driver(*driver);
    const auto power = ReadValue(JoinPath(device, "power/runtime_status"));
    gpu.set_asleep(power == "suspended" || power == "suspending");
    AddKfdFacts(gpu);
    AddDrmFacts(device, gpu);

    const catalog::Device* known = Find(catalog_.device(), id);
    if (!gpu.has_gfx() && known != nullptr && !known->gfx().empty()) gpu.set_gfx(known->gfx());
    if (const auto integrated = IsIntegrated(device, known, gpu.gfx())) {
      gpu.set_integrated(*integrated);
    }
    gpu.set_name(Name(device, id, gpu));
    if (const auto problem = Problem(gpu)) gpu.set_problem(*problem);
    if (!gpu.asleep()) AddLiveFacts(device, gpu);
    return gpu;
  }

  void AddKfdFacts(v1::Gpu& gpu) const {
    for (const KfdNode& node : nodes_) {
      if (node.pci != gpu.pci()) continue;
      gpu.add_kfd_nodes(node.number);
      if (node.hip_index) gpu.add_hip_indices(*node.hip_index);
      if (node.gfx) gpu.set_gfx(*node.gfx);
      if (node.compute_units) gpu.set_compute_units(gpu.compute_units() + *node.compute_units);
      if (node.memory_bytes) {
        gpu.set_compute_memory_bytes(gpu.compute_memory_bytes() + *node.memory_bytes);
      }
    }
  }

  static void AddDrmFacts(const std::string& device, v1::Gpu& gpu) {
    for (const std::string& name : ListDir(JoinPath(device, "drm"))) {
      if (const auto card = ParseUnsigned(absl::StripPrefix(name, "card"))) gpu.set_card(*card);
      if (const auto minor = ParseUnsigned(absl::StripPrefix(name, "renderD"))) {
        gpu.set_render_minor(*minor);
      }
    }
    if (const auto total = ReadNumber(JoinPath(device, "mem_info_vram_total"))) {
      gpu.set_vram_bytes(*total);
    }
    if (const auto used = ReadNumber(JoinPath(device, "mem_info_vram_used"))) {
      gpu.set_vram_used_bytes(*used);
    }
  }

  void AddLiveFacts(const std::string& device, v1::Gpu& gpu) const {
    if (sensors_ == Sensors::kSkip) return;
    if (const auto id = ReadText(JoinPath(device, "unique_id"))) gpu.set_unique_id(*id);
    if (const auto mode = ReadText(JoinPath(device, "current_compute_partition"))) {
      gpu.set_compute_partition(*mode);
    }
    if (const auto mode = ReadText(JoinPath(device, "current_memory_partition"))) {
      gpu.set_memory_partition(*mode);
    }
    ReadSensors(device, gpu);
  }

  // Memory size, PCI class and bus number all mislead, so they are not consulted.
  std::optional<bool> IsIntegrated(const std::string& device, const catalog::Device* known,
                                   const std::string& gfx) const {
    if (known != nullptr && known->has_integrated()) return known->integrated();
    const catalog::Target* target = Find(catalog_.target(), gfx);
    if (target != nullptr && target->has_integrated()) return target->integrated();
    const auto hwmon = HwmonFolder(device);
    if (hwmon && ReadValue(JoinPath(*hwmon, "in1_label")) == "vddnb") return true;
    if (Exists(JoinPath(device, "board_info"))) return false;
    return std::nullopt;
  }

  std::string Name(const std::string& device, const std::string& id, const v1::Gpu& gpu) const {
    GpuIdentity identity{.device_id = id};
    if (const auto revision = ReadHex(JoinPath(device, "revision"))) {
      identity.revision = absl::StrFormat("%02x", *revision);
    }
    if (gpu.has_compute_units()) identity.compute_units = gpu.compute_units();
    if (!gpu.asleep()) identity.product_name = ReadText(JoinPath(device, "product_name"));
    return MarketingName(identity, catalog_,
                         [] { return ReadFile("/usr/share/libdrm/amdgpu.ids").value_or(""); });
  }

  std::optional<std::string> Problem(const v1::Gpu& gpu) const {
    if (!gpu.has_driver()) return "no kernel driver is bound to it, and ROCm needs amdgpu";
    if (gpu.driver() != "amdgpu") {
      return StrCat("it is bound to the ", gpu.driver(), " driver, and ROCm needs amdgpu");
    }
    if (gpu.kfd_nodes().empty()) return "the amdgpu driver offers no compute (KFD) node for it";
    if (!Exists(JoinPath(sysroot_, "dev/kfd"))) return "/dev/kfd is missing";
    if (gpu.hip_indices().empty()) return "its render node is missing from /dev/dri";
    return std::nullopt;
  }

  const std::string& sysroot_;
  const Catalog& catalog_;
  const Sensors sensors_;
  const std::vector<KfdNode> nodes_;
};

}  // namespace

v1::Machine ProbeMachine(const std::string& sysroot, const Catalog& catalog, Sensors sensors) {
  v1::Machine machine;
  const Prober prober(sysroot, catalog, sensors);
  const std::string devices = JoinPath(sysroot, "sys/bus/pci/devices");
  for (const std::string& pci : ListDir(devices)) prober.AddDevice(JoinPath(devices, pci), machine);

  auto os_release = ReadValue(JoinPath(sysroot, "etc/os-release"));
  if (!os_release) os_release = ReadValue(JoinPath(sysroot, "usr/lib/os-release"));
  *machine.mutable_distro() = ParseDistro(os_release.value_or(""), catalog);
  if (const auto kernel = ReadText(JoinPath(sysroot, "proc/sys/kernel/osrelease"))) {
    machine.set_kernel(*kernel);
  }
  machine.set_wsl(Exists(JoinPath(sysroot, "dev/dxg")) ||
                  absl::StrContains(Folded(machine.kernel()), "microsoft"));
  return machine;
}

std::string Describe(const v1::Gpu& gpu) {
  const std::string details =
      StrCat(gpu.gfx(), gpu.has_gfx() && !gpu.pci().empty() ? ", " : "", gpu.pci());
  return StrCat(gpu.name(), " (", details, ")");
}

}  // namespace mlstack
