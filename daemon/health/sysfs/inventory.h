// Scans sysfs for the machine's GPUs, driver and distribution, without waking any card.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "common/rocm/kfd.h"
#include "daemon/catalog/catalog.h"
#include "daemon/health/sysfs/sensors.h"
#include "mlstack/v1/machine.pb.h"

namespace mlstack::health {

// Why ROCm cannot reach a card.
enum class Obstacle : uint8_t {
  kNone,
  kNoDriver,
  kOtherDriver,
  // The KFD topology does not answer.
  kKfdHung,
  // The card is too old for ROCm.
  kNeverComputes,
  kNoComputeNode,
  kNoKfdDevice,
  // Only this GPU's render node is missing, as in a container that was given only some GPUs.
  kNoRenderNode,
};

// What is known of a GPU beyond v1::Gpu.
struct Card {
  std::string folder;
  // Differs once the device has been removed and added.
  std::string instance;
  Obstacle obstacle = Obstacle::kNone;
  bool removable = false;
  // A runtime suspend or resume has failed, and the kernel now refuses to wake the card.
  bool power_error = false;
  // Windows lends the card to WSL2. It has no sysfs folder, so nothing about it can be read.
  bool lent = false;
  // The idle time after which the card suspends. Absent if it never does.
  std::optional<std::chrono::milliseconds> sleeps_after;
  std::optional<uint64_t> gtt_bytes;
  std::optional<uint64_t> gtt_used_bytes;
  // Null until the sampler adds them, and for a card that sleeps or hangs.
  std::shared_ptr<const Sensors> sensors;
};

struct Inventory {
  v1::Machine machine;
  // By PCI address, for each of machine.gpus().
  std::map<std::string, Card> cards;
  std::vector<KfdNode> nodes;
  // A fingerprint that changes whenever `nodes` may have. Empty if the driver offers none.
  std::string topology;
  std::string boot_id;
  // Only a driver from outside the kernel's tree has one.
  std::optional<std::string> driver_version;
};

inline constexpr char kPciFolder[] = "sys/bus/pci/devices";

// Describes the machine below `sysroot` from what the kernel has in memory, so no card wakes. It
// cannot fail: what cannot be read is absent.
// The nodes of an `earlier` inventory are kept if the topology has not changed.
Inventory ScanMachine(base::TimedReader& reader, const std::string& sysroot, const Catalog& catalog,
                      const Inventory* earlier);

bool IsAsleep(base::TimedReader& reader, const std::string& device);

}  // namespace mlstack::health
