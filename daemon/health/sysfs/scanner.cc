#include "daemon/health/sysfs/scanner.h"

#include "common/base/files.h"

namespace mlstack::health {

std::shared_ptr<const Inventory> Scanner::Scan() {
  return scans_.Get([this] { return ScanNow(); });
}

std::string Scanner::FolderOf(const std::string& path) const {
  if (std::string nodes = JoinPath(sysroot_, kKfdNodesFolder); IsWithin(path, nodes)) return nodes;
  const std::string devices = JoinPath(sysroot_, kPciFolder);
  return IsWithin(path, devices) ? path.substr(0, path.find('/', devices.size() + 1)) : path;
}

std::shared_ptr<const Inventory> Scanner::ScanNow() {
  std::erase_if(hung_, [](const auto& entry) { return !entry.second->StillHung(); });
  while (true) {
    auto inventory = std::make_shared<Inventory>();
    auto reader = base::TimedReader::Start(
        [inventory, earlier = last_, sysroot = sysroot_,
         catalog = catalog_.GetOrBuiltin()](base::TimedReader& self) {
          *inventory = ScanMachine(self, sysroot, *catalog, earlier.get());
        },
        SortedKeys(hung_));
    if (reader->Wait(patience_) == base::TimedReader::State::kHung &&
        hung_.try_emplace(FolderOf(reader->HungOn()), reader).second) {
      continue;
    }
    // The reader has finished. A hang in a folder that is already skipped means that no thread
    // could be started, and then the work ran on this thread.
    for (v1::Gpu& gpu : *inventory->machine.mutable_gpus()) {
      const std::string& folder = inventory->cards.at(gpu.pci()).folder;
      if (const auto* hung = Find(hung_, folder)) {
        gpu.set_hung_on(Printable((*hung)->HungOn().substr(folder.size() + 1)));
      }
    }
    AddAdapters(adapters_, *catalog_.GetOrBuiltin(), *inventory);
    return last_ = inventory;
  }
}

}  // namespace mlstack::health
