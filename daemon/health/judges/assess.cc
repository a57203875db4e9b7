#include "daemon/health/judges/assess.h"

#include <cmath>

#include "common/base/time.h"
#include "common/rocm/pci.h"
#include "daemon/base/config/check_ids.h"
#include "daemon/catalog/kernel_faults.h"

namespace mlstack::health {
namespace {

// The prefix of the ids of faults that come from the kernel's log.
constexpr char kLogged[] = "log/";

class Assessor {
 public:
  Assessor(const HealthConfig& config, const Evidence& evidence, GpuRecords& records,
           Changes& changes)
      : config_(config),
        evidence_(evidence),
        now_{evidence.time, evidence.inventory.boot_id},
        records_(records),
        changes_(changes) {
    for (const v1::Gpu& gpu : evidence.inventory.machine.gpus()) {
      if (!Contains(config.ignore_gpus(), gpu.pci())) present_[gpu.pci()] = &gpu;
    }
  }

  v1::Health Run() {
    for (const std::string& pci : config_.ignore_gpus()) records_.erase(pci);
    const Passage passage = Advance(*records_[kMachineRecord].mutable_clock(), now_.boot_id,
                                    now_.time, evidence_.uptime);
    for (const std::string& pci : SortedKeys(records_)) FaultLogOf(pci).Age(passage);
    for (const auto& [pci, gpu] : present_) FollowMove(*gpu);
    for (const auto& [pci, gpu] : present_) Enrol(*gpu);
    for (const KernelReport& report : evidence_.reports) Apply(report);
    ForgetUnplugged();

    v1::Health health;
    health.set_time(Timestamp(now_.time));
    for (const std::string& pci : SortedKeys(records_)) {
      FaultLog fault_log = FaultLogOf(pci);
      fault_log.EndExpired(passage);
      if (pci == kMachineRecord) {
        for (v1::HealthCheck& problem : RememberedProblems(fault_log)) {
          *health.add_checks() = std::move(problem);
        }
        continue;
      }
      const auto* gpu = Find(present_, pci);
      *health.add_gpus() = JudgeGpu(gpu != nullptr ? *gpu : nullptr,
                                    Find(evidence_.inventory.cards, pci), evidence_.log, fault_log);
      health.mutable_gpus()->rbegin()->set_pci(pci);
    }
    Conclude(health);
    return health;
  }

  void Clear(const std::string& pci, string_view who) {
    FaultLog fault_log = FaultLogOf(pci);
    fault_log.Clear(StrCat("cleared by ", who));
    if (pci == kMachineRecord || present_.contains(pci)) return;
    fault_log.Note(
        v1::HEALTH_EVENT_KIND_CLEARED,
        MakeCheck(base::check::kPresence, v1::VERDICT_FAIL,
                  StrCat("cleared by ", who, ": ", fault_log.record().name(), " is gone")));
    records_.erase(pci);
  }

 private:
  FaultLog FaultLogOf(const std::string& pci) {
    return {config_, now_, pci, records_[pci], changes_};
  }

  void NoteHardware(const std::string& pci, string_view text) {
    FaultLogOf(pci).Note(v1::HEALTH_EVENT_KIND_HARDWARE,
                         MakeCheck(base::check::kPresence, v1::VERDICT_PASS, text));
  }

  static bool MayBe(const stored::GpuRecord& record, const v1::Gpu& gpu) {
    const auto agree = [](const std::string& a, const std::string& b) {
      return a.empty() || b.empty() || a == b;
    };
    return agree(record.device_id(), gpu.device_id()) && agree(record.unique_id(), gpu.unique_id());
  }

  // Moves a GPU's record to its new PCI address. Adding any PCIe card can renumber the buses at the
  // next boot.
  void FollowMove(const v1::Gpu& gpu) {
    const stored::GpuRecord* here = Find(records_, gpu.pci());
    const auto is_certainly = [](const stored::GpuRecord& record, const v1::Gpu& card) {
      return card.has_unique_id() && record.unique_id() == card.unique_id() && MayBe(record, card);
    };
    if (here != nullptr && is_certainly(*here, gpu)) return;
    const bool may_stay = here != nullptr && MayBe(*here, gpu);
    for (auto& [pci, record] : records_) {
      if (pci == kMachineRecord || pci == gpu.pci()) continue;
      const auto* occupant = Find(present_, pci);
      const bool certain =
          is_certainly(record, gpu) && (occupant == nullptr || !is_certainly(record, **occupant));
      const bool likely = !may_stay && MayBe(record, gpu) && record.boot_id() != now_.boot_id &&
                          (occupant == nullptr || !MayBe(record, **occupant));
      if (!certain && !likely) continue;
      // Swap the records rather than overwrite one: the card that was here may turn out to be
      // missing.
      const std::string from = pci;
      record.Swap(&records_[gpu.pci()]);
      if (here == nullptr) records_.erase(from);
      return NoteHardware(gpu.pci(), StrCat(gpu.name(), " moved here from ", from));
    }
  }

  void Enrol(const v1::Gpu& gpu) {
    if (const stored::GpuRecord* known = Find(records_, gpu.pci()); known == nullptr) {
      NoteHardware(gpu.pci(), StrCat("found ", gpu.name()));
    } else if (!MayBe(*known, gpu)) {
      NoteHardware(gpu.pci(), StrCat(gpu.name(), " has replaced another card, ", known->name()));
      FaultLogOf(gpu.pci()).Clear("it left with the other card");
      records_[gpu.pci()].Clear();
    }
    stored::GpuRecord& record = records_[gpu.pci()];
    if (record.boot_id() != now_.boot_id) {
      record.clear_counters();
      record.set_boot_id(now_.boot_id);
      changes_.important = true;
    }
    record.set_last_seen(now_.time);
    if (record.name().empty() || !gpu.device_id().empty()) record.set_name(gpu.name());
    if (!gpu.device_id().empty()) {
      record.set_device_id(gpu.device_id());
      record.set_removable(evidence_.inventory.cards.at(gpu.pci()).removable);
    }
    if (gpu.has_gfx()) record.set_gfx(gpu.gfx());
    if (gpu.has_unique_id()) record.set_unique_id(gpu.unique_id());
    if (const auto& sensors = evidence_.inventory.cards.at(gpu.pci()).sensors) {
      if (sensors->serial_number) record.set_serial_number(*sensors->serial_number);
      if (sensors->vbios_version) record.set_vbios_version(*sensors->vbios_version);
    }
  }

  void ForgetUnplugged() {
    for (const std::string& pci : SortedKeys(records_)) {
      const stored::GpuRecord& record = records_.at(pci);
      const bool damaged = std::ranges::any_of(SortedKeys(record.faults()), [&](const auto& id) {
        return record.faults().at(id).lifetime() == stored::LIFETIME_DAMAGE;
      });
      if (!record.removable() || present_.contains(pci) || damaged) continue;
      NoteHardware(pci, StrCat(record.name(), " was unplugged"));
      // While it loses a card, the driver logs failures, and some of them name no GPU.
      const int64_t last_seen = record.last_seen();
      for (const std::string& id : LoggedFaults(kMachineRecord)) {
        if (records_.at(kMachineRecord).faults().at(id).first_seen() <
            last_seen - kSameFailureSeconds)
          continue;
        FaultLogOf(kMachineRecord).End(id, v1::HEALTH_EVENT_KIND_RECOVERED, "a GPU was unplugged");
      }
      records_.erase(pci);
    }
  }

  // The ids of the faults that came from the kernel's log in this boot.
  Strings LoggedFaults(const std::string& pci) const {
    const stored::GpuRecord* record = Find(records_, pci);
    Strings ids = record != nullptr ? SortedKeys(record->faults()) : Strings();
    std::erase_if(ids, [&](const std::string& id) {
      return !id.starts_with(kLogged) || record->faults().at(id).boot_id() != now_.boot_id;
    });
    return ids;
  }

  static bool IsSameFailure(const stored::Fault& fault, int64_t fault_time,
                            const KernelLine& line) {
    return fault.verdict() == v1::VERDICT_FAIL && fault.boot_id() == line.boot_id &&
           std::abs(fault_time - line.time) <= kSameFailureSeconds;
  }

  // Returns the GPU that a line is about, or kMachineRecord. The line that names the GPU of a
  // failure may have come in an earlier read of the journal.
  std::string SubjectOf(const KernelReport& report) const {
    if (!report.pci.empty()) return report.pci;
    const auto& gpus = evidence_.inventory.machine.gpus();
    const bool one_is_gone = std::ranges::any_of(records_, [&](const auto& entry) {
      return entry.second.removable() && !present_.contains(entry.first);
    });
    if (gpus.size() == 1 && !one_is_gone) return gpus[0].pci();
    if (report.rule.verdict() != v1::VERDICT_FAIL) return kMachineRecord;
    for (const auto& [pci, record] : records_) {
      for (const std::string& id : LoggedFaults(pci)) {
        const stored::Fault& fault = record.faults().at(id);
        if (pci != kMachineRecord && IsSameFailure(fault, fault.last_seen(), report.line))
          return pci;
      }
    }
    return kMachineRecord;
  }

  // Moves the machine's failures of the last seconds to the GPU that `report` names.
  void ClaimUnnamedFailures(const KernelReport& report) {
    for (const std::string& id : LoggedFaults(kMachineRecord)) {
      const stored::Fault fault = records_.at(kMachineRecord).faults().at(id);
      if (!IsSameFailure(fault, fault.first_seen(), report.line)) continue;
      records_.at(kMachineRecord).mutable_faults()->erase(id);
      if (!records_.contains(report.pci)) continue;
      records_.at(report.pci).mutable_faults()->insert({id, fault});
    }
  }

  void Apply(const KernelReport& report) {
    const catalog::KernelFault& rule = report.rule;
    if (!report.pci.empty() && rule.verdict() == v1::VERDICT_FAIL) ClaimUnnamedFailures(report);
    const std::string pci = SubjectOf(report);
    if (pci != kMachineRecord && !records_.contains(pci)) return;

    FaultLog fault_log = FaultLogOf(pci);
    if (!rule.ends().empty()) {
      // Also end a failure that named no GPU, but only if this GPU is the only one or has logged
      // faults too.
      const bool may_be_the_unnamed = present_.size() == 1 || !LoggedFaults(pci).empty();
      for (const std::string& ended : catalog::FaultsEndedBy(rule)) {
        fault_log.End(kLogged + ended, v1::HEALTH_EVENT_KIND_RECOVERED, rule.summary());
        if (may_be_the_unnamed)
          FaultLogOf(kMachineRecord)
              .End(kLogged + ended, v1::HEALTH_EVENT_KIND_RECOVERED, rule.summary());
      }
      return;
    }
    const Moment when{std::min(report.line.time, now_.time), report.line.boot_id};
    const std::string id = kLogged + report.id;
    const uint64_t count = fault_log.CountOf(id) + 1;
    fault_log.Raise(
        id,
        MakeCheck(rule.check(), rule.verdict(),
                  StrCat(rule.summary(), count > 1 ? StrCat(", logged ", count, " times") : "",
                         "; the kernel said \"", report.line.text, "\""),
                  rule.next_step()),
        rule.lifetime(), 1, when);
    if (rule.is_reset() && when.boot_id == now_.boot_id && now_.time - when.time < kHour) {
      CountReset(fault_log);
    }
  }

  void CountReset(FaultLog& fault_log) const {
    const uint64_t earlier = (*fault_log.record().mutable_counters())["resets"].value();
    fault_log.record().mutable_counters()->at("resets").set_read(now_.time);
    const int64_t resets =
        std::llround(fault_log.RateOf("resets", earlier + 1, now_.time, kHour).in_window);
    if (resets <= config_.resets_per_hour()) return;
    fault_log.Raise(
        "resets",
        MakeCheck(base::check::kResets, v1::VERDICT_FAIL,
                  StrCat("reset ", Counted(resets, "time"), " within an hour; the limit is ",
                         config_.resets_per_hour()),
                  "stop its work and see `journalctl -k`; once the cause is mended, run "
                  "`mlstack health --clear`"),
        stored::LIFETIME_USUAL);
  }

  const HealthConfig& config_;
  const Evidence& evidence_;
  const Moment now_;
  GpuRecords& records_;
  Changes& changes_;
  std::map<std::string, const v1::Gpu*> present_;
};

}  // namespace

v1::Health Assess(const HealthConfig& config, const Evidence& evidence, GpuRecords& records,
                  Changes& changes) {
  return Assessor(config, evidence, records, changes).Run();
}

Status ClearFaults(const HealthConfig& config, const Evidence& evidence, const Strings& gpus,
                   string_view who, GpuRecords& records, Changes& changes) {
  std::set<std::string> chosen;
  for (const std::string& written : gpus) {
    const auto pci = ParsePciAddress(written);
    if (!pci || !records.contains(*pci)) {
      return Failure(Reason::kNotFound, StrCat("no GPU is known at `", OneLine(written, 40), "`"),
                     "give a PCI address that `mlstack health` shows, or none for every GPU");
    }
    chosen.insert(*pci);
  }
  Assessor assessor(config, evidence, records, changes);
  for (const std::string& pci : gpus.empty() ? SortedKeys(records) : ToStrings(chosen)) {
    assessor.Clear(pci, who);
  }
  return absl::OkStatus();
}

}  // namespace mlstack::health
