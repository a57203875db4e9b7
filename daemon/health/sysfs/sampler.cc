#include "daemon/health/sysfs/sampler.h"

#include "common/base/files.h"

namespace mlstack::health {

bool TokenBucket::Take(Clock::time_point now) {
  const Clock::time_point full_at = std::max(full_at_, now) + period_;
  if (full_at - now > period_ * burst_) return false;
  full_at_ = full_at;
  return true;
}

std::chrono::milliseconds RestAfter(const Card& card, const Sensors& sensors) {
  // A card that drives a desktop reads a few percent.
  constexpr uint64_t kWorking = 20;
  if (!card.sleeps_after || sensors.busy_percent >= kWorking) return {};
  return *card.sleeps_after * 3 / 2 + std::chrono::seconds(1);
}

void Sampler::StartIfDue(const Card& card, Lane& lane) {
  const auto now = base::TimedReader::Clock::now();
  if (lane.reader || now < lane.rest_until || !lane.reads.Take(now)) return;
  const bool with_ras = lane.ras_reads.Take(now) || !lane.latest;
  lane.next = std::make_shared<Sensors>();
  lane.reader = base::TimedReader::Start(
      [device = card.folder, next = lane.next,
       earlier = with_ras ? nullptr : lane.latest](base::TimedReader& self) {
        if (IsAsleep(self, device)) return;
        *next = ReadSensors(self, device);
        next->ras = earlier ? earlier->ras : ReadRas(self, device);
        next->ras_time = earlier ? earlier->ras_time : next->time;
      });
}

void Sampler::Collect(base::TimedReader::Clock::time_point deadline, Lane& lane, Card& card,
                      v1::Gpu& gpu) const {
  // A card that is only slow keeps its last readings for now.
  if (!lane.hung_on.empty()) deadline = {};
  const auto state =
      lane.reader ? lane.reader->Wait(patience_, deadline) : base::TimedReader::State::kSlow;
  if (state == base::TimedReader::State::kHung)
    lane.hung_on = Printable(BaseName(lane.reader->HungOn()));
  if (state == base::TimedReader::State::kDone) lane.hung_on.clear();
  if (!lane.hung_on.empty()) {
    gpu.set_hung_on(lane.hung_on);
    lane.latest.reset();
    return;
  }
  if (state == base::TimedReader::State::kDone) {
    lane.reader.reset();
    if (lane.next->time == 0) {
      gpu.set_asleep(true);
      return;
    }
    lane.latest = std::move(lane.next);
    lane.rest_until = base::TimedReader::Clock::now() + RestAfter(card, *lane.latest);
  }
  card.sensors = lane.latest;
  if (card.sensors) AddSensors(*card.sensors, gpu);
}

void Sampler::AddTo(Inventory& inventory) {
  std::erase_if(lanes_, [&](const auto& entry) {
    const Card* card = Find(inventory.cards, entry.first);
    return card == nullptr || card->instance != entry.second.instance;
  });
  std::vector<v1::Gpu*> awake;
  for (v1::Gpu& gpu : *inventory.machine.mutable_gpus()) {
    const Card& card = inventory.cards.at(gpu.pci());
    Lane& lane = lanes_[gpu.pci()];
    lane.instance = card.instance;
    if (lane.reader && !lane.reader->HungOn().empty() && !lane.reader->StillHung()) {
      lane.reader.reset();
    }
    if (gpu.asleep() && !lane.reader) {
      // Drop the old readings, which will be stale when the card wakes.
      lane.latest.reset();
      lane.rest_until = {};
      lane.reads = Lane().reads;
    } else if (!gpu.has_hung_on() && !card.lent) {
      StartIfDue(card, lane);
      awake.push_back(&gpu);
    }
  }
  const auto deadline = base::TimedReader::Clock::now() + 2 * patience_;
  for (v1::Gpu* gpu : awake) {
    Collect(deadline, lanes_.at(gpu->pci()), inventory.cards.at(gpu->pci()), *gpu);
  }
}

}  // namespace mlstack::health
