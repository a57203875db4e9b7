#include "daemon/health/sysfs/surroundings.h"

#include <sys/stat.h>

#include "common/base/files.h"
#include "common/base/time.h"

namespace mlstack::health {

google::protobuf::RepeatedPtrField<v1::NamedVersion> Surroundings(const Inventory& inventory,
                                                                  const std::string& python) {
  google::protobuf::RepeatedPtrField<v1::NamedVersion> versions;
  const auto add = [&](const std::string& name, const std::string& version) {
    if (version.empty()) return;
    v1::NamedVersion& entry = *versions.Add();
    entry.set_name(name);
    entry.set_version(OneLine(version, 200));
  };
  add("the kernel", inventory.machine.kernel());
  add("the DKMS driver", inventory.driver_version.value_or(""));
  if (struct stat info{}; ::stat(python.c_str(), &info) == 0)
    add("Python", StrCat("the build of ", Timestamp(info.st_mtime)));
  for (const v1::Gpu& gpu : inventory.machine.gpus()) {
    add(StrCat("the GPU at ", gpu.pci()), StrCat(gpu.gfx(), " (", gpu.device_id(), ")"));
    // These are the parts that run compute jobs. The driver has their versions in memory.
    for (const char* part : {"mec", "mes", "sdma", "smc"}) {
      const std::string file = JoinPath(inventory.cards.at(gpu.pci()).folder,
                                        StrCat("fw_version/", part, "_fw_version"));
      add(StrCat("the ", part, " firmware of ", gpu.pci()), ReadValue(file).value_or(""));
    }
  }
  return versions;
}

}  // namespace mlstack::health
