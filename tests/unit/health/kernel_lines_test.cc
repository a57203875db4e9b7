#include "daemon/health/judges/kernel_lines.h"

#include "tests/unit/testing.h"

namespace mlstack::testing {
namespace {

constexpr char kDevice[] = "amdgpu 0001:c3:00.0: ";

const health::KernelRules& BuiltinRules() {
  static const health::KernelRules kRules(
      std::make_shared<const Catalog>(*catalog::BuildCatalog({})));
  return kRules;
}

// Such as "reset", or "queue-hung, reset-of-queue".
std::string RulesMatching(const std::string& line) {
  Strings ids;
  for (const health::KernelReport& report : BuiltinRules().Match({.text = line}))
    ids.push_back(report.id);
  return Commas(ids);
}

// Messages of Linux 5.10 to 7.3 without their prefixes, by the rules that must match them.
const std::map<std::string, Strings>& Wordings() {
  static const std::map<std::string, Strings> kWordings = {
      {"ring-timeout",
       {"ring sdma0 timeout, but soft recovered", "Waiting for fences timed out!",
        "IP block:gfx_v8_0 is hung!"}},
      {"queue-hung",
       {"qcm fence wait loop timeout expired", "Failed to evict process queues",
        "XCC 3: Queue preemption failed for queue with doorbell_id: 80004008",
        "HIQ MQD's queue_doorbell_id0 is not 0, Queue preemption time out",
        "cp queue preemption time out.", "Failed to restore queues of pasid 0x8005"}},
      {"queue-hung, reset-of-queue",
       {"queue id 0x2 at pasid 0x8003 is reset", "queue id 0x2 at pasid 4121 is reset"}},
      {"scheduler-stuck",
       {"MES failed to response msg=2", "MES failed to respond to msg=REMOVE_QUEUE",
        "MES(0, 1) failed to respond to msg=MISC (WAIT_REG_MEM)", "MES ring buffer is full.",
        "failed to remove hardware queue from MES, doorbell=0x1002"}},
      {"command-timeout",
       {"ring kiq_2.1.0 test failed (-110)", "IB test failed on vpe (-110).",
        "ib ring test failed (-110).", "timeout waiting for kiq fence",
        "failed to write reg 28b4 wait reg 28c6", "Timeout waiting for VM flush ACK!",
        "VCN[0] is not responding, giving up!!!"}},
      {"reset", {"GPU reset begin!. Source:  1", "GPU jobs stop begin!"}},
      {"reset-of-queue", {"Starting comp_1.1.0 ring reset", "Ring gfx_0.0.0 reset failed"}},
      {"wedged-briefly",
       {"device wedged, but recovered through reset", "device wedged, but no recovery needed"}},
      {"vram-lost", {"VRAM is lost due to GPU reset!"}},
      {"reset-failed",
       {"GPU reset(12) failed", "GPU reset end with ret = -62", "GPU mode1 reset failed",
        "ASIC reset failed with error, -62 for drm dev, 0000:03:00.0"}},
      {"wedged", {"GPU recovery disabled.", "device wedged, needs recovery"}},
      {"init-failed",
       {"Fatal error during GPU init", "hw_init of IP block <gfx_v11_0> failed -110",
        "probe with driver amdgpu failed with error -22"}},
      {"resume-failed",
       {"resume of IP block <smu> failed -5", "amdgpu_device_ip_resume failed (-5).",
        "PM: failed to resume async: error -22", "Failed to exit BACO state!",
        "Unable to change power state from D3cold to D0, device inaccessible",
        "can't change power state from D3hot to D0 (config space inaccessible)"}},
      {"start-of-firmware-failed",
       {"PSP resume failed", "PSP load sys drv failed!", "SMC engine is not correctly up!",
        "socket: 2, aid: 1, hbm: 0, fw_status: 0x8000, memory training failed"}},
      {"suspend-failed", {"suspend of IP block <vce_v3_0> failed -110"}},
      {"kfd-failed", {"device 1002:744c NOT added due to errors"}},
      {"smu-timeout",
       {"SMU: I'm not done with your previous command!", "SMU: No response msg_reg: 12 resp_reg: 0",
        "message: TransferTableSmu2Dram (28) \tparam: 0x00000007 is timeout (no response)",
        "failed send message: SetDriverDramAddrHigh (14) \tparam: 0x00000080 response 0xffffffc2",
        "\n failed to send message 146 ret is 65535 ",
        "Failed to send message 0x28, response 0x0"}},
      {"smu-hung",
       {"SMU: response:0xFFFFFFFF for index:18 param:0x00000005 message:TransferTableSmu2Dram?",
        "SMU is in hanged state, failed to send smu message!"}},
      {"psp-timeout", {"psp gfx command SETUP_TMR(0x5) failed and response status is (0x0)"}},
      {"lost",
       {"device lost from bus!", "not ready 65535ms after resume; giving up",
        "PCIe error recovery failed, err:-25", "pci_channel_io_perm_failure: state(3)!!"}},
      {"lost, pci-error", {"PCI error: detected callback, state(3)!!"}},
      {"pci-error",
       {"PCI error: detected callback!!",
        "PCIe Bus Error: severity=Uncorrectable (Non-Fatal), type=Transaction Layer"}},
      {"pci-fatal", {"AER: PCIe Bus Error: severity=Uncorrected (Fatal), type=Inaccessible"}},
      {"reset-succeeded", {"GPU reset(2) succeeded!"}},
      {"resumed", {"SMU is resumed successfully!"}},
      {"initialized", {"Initialized amdgpu 3.49.0 20150101 for 0001:c3:00.0 on minor 0"}},
      {"page-fault",
       {"GPU fault detected: 147 0x0c8a4802 for process x",
        "[gfxhub0] retry page fault (src_id:0 ring:0 vmid:8)"}},
      {"program-exception",
       {"Illegal opcode in command stream", "sq_intr: error, detail 0x00000000, type 2, sh 1"}},
      {"iommu-fault", {"AMD-Vi: Event logged [IO_PAGE_FAULT domain=0x000f address=0x1000]"}},
      {"uncorrectable",
       {"{3}socket: 0, die: 1, 2 new uncorrectable hardware errors detected in umc block",
        "socket: 0, die: 1 2 uncorrectable hardware errors detected in gfx block",
        "1 uncorrectable hardware errors detected in UMC block"}},
      {"fatal-interrupt",
       {"uncorrectable hardware error(ERREVENT_ATHUB_INTERRUPT) detected!",
        "{7} Uncorrectable hardware error(ERREVENT_ATHUB_INTERRUPT) detected!"}},
      {"poison-consumed",
       {"{2}poison is consumed by client 10, kick off gpu reset flow",
        "RAS poison consumption, unmap queue flow succeeded: client id 10",
        "{4} GPU reset for gfx RAS poison consumption is issued!"}},
      {"poison-created",
       {"Poison is created, no user action is needed.",
        "{1}socket: 0, die: 1, 1 new deferred hardware errors detected in umc block"}},
      {"bad-page-threshold",
       {"Saved bad pages 144 reaches threshold value 128",
        "Saved bad pages(330) reaches threshold value(327).",
        "RAS records:144 exceed threshold:128"}},
      {"bad-page-threshold-near", {"RAS records:120 exceeds 90% of threshold:128"}},
      {"overheated",
       {"ERROR: GPU over temperature range(SW CTF) detected!",
        "ERROR: GPU HW Critical Temperature Fault(aka CTF) detected!",
        "ERROR: System is going to shutdown due to GPU HW CTF!"}},
      {"throttled",
       {"WARN: GPU thermal throttling temperature reached, expect performance decrease. HBM.",
        "WARN: GPU is throttled, expect performance decrease. PPT and HBM.",
        "WARN: GPU is throttled, expect performance decrease. Prochot and PPT."}}};
  return kWordings;
}

TEST_CASE("each wording matches its rule after the prefixes of any kernel") {
  const auto [prefix, pci] = GENERATE(table<std::string, std::string>({
      {kDevice, "0001:c3:00.0"},
      {StrCat(kDevice, "amdgpu: "), "0001:c3:00.0"},
      {StrCat(kDevice, "[drm] *ERROR* "), "0001:c3:00.0"},
      {StrCat(kDevice, "[drm:amdgpu_ring_test_helper [amdgpu]] *ERROR* "), "0001:c3:00.0"},
      {"[drm:mes_v11_0_submit_pkt.constprop.0 [amdgpu]] *ERROR* ", ""},
      {"[drm:amdgpu_device_init.cold] *ERROR* ", ""},
      {"amdgpu: [powerplay] ", ""},
      {"kfd kfd: amdgpu: ", ""},
  }));
  for (const auto& [ids, lines] : Wordings()) {
    for (const std::string& line : lines) {
      CAPTURE(prefix, line);
      REQUIRE(RulesMatching(prefix + line) == ids);
      if (ids != "initialized")
        REQUIRE(BuiltinRules().Match({.text = prefix + line})[0].pci == pci);
    }
  }
}

TEST_CASE("every built-in rule has a wording in this test") {
  for (const std::string& id : SortedKeys(BuiltinRules().catalog().kernel_fault())) {
    CAPTURE(id);
    CHECK(Wordings().contains(id));
  }
}

TEST_CASE("lines that working GPUs log match no rule") {
  for (const char* line : {
           "ring gfx_0.0.0 uses VM inv eng 0 on hub 0",
           "ring compute_32778.2.2 ib test pass",
           "MODE2 reset",
           "GPU mode1 reset",
           "GPU reset succeeded, trying to resume",
           "SMU driver if version not matched",
           "SMU: unknown command: index:41 param:0x00000000 message:EnableGfxOff",
           "failed send message: NumOfDisplays (64) \tparam: 0x00000002 response 0xfffffffb",
           "failed to send message 309 ret is 254",
           "psp gfx command LOAD_TA(0x1) failed and response status is (0x7)",
           "PSP runtime database doesn't exist",
           "SECUREDISPLAY: query securedisplay TA failed. ret 0x0",
           "RAS: optional ras ta ucode is not available",
           "Fence fallback timer expired on ring sdma0",
           "Runlist is getting oversubscribed. Expect reduced ROCm performance.",
           "Freeing queue vital buffer 0x7f1e00000000, queue evicted",
           "Failed to quiesce KFD",
           "[CRTC:80:crtc-0] flip_done timed out",
           "REG_WAIT timeout 1us * 10 tries - optc3_lock line:128",
           "not ready 1023ms after resume; waiting",
           "PCIe Bus Error: severity=Correctable, type=Data Link Layer, (Receiver ID)",
           "{1}[Hardware Error]: Accelerator Check Architecture events logged",
           "0 uncorrectable hardware errors detected in umc block",
           "socket: 0, die: 1, 2 uncorrectable hardware errors detected in total in umc block",
           "socket: 0, die: 1, 2 deferred hardware errors detected in total in umc block",
           "socket: 0, die: 1, 9 new correctable hardware errors detected in umc block",
           "RAS records:0 exceeds 90% of threshold:0",
           "Saved bad pages 1 reaches threshold value 0",
           "WARN: GPU is throttled, expect performance decrease. PPT.",
       }) {
    CAPTURE(line);
    CHECK(RulesMatching(StrCat(kDevice, "amdgpu: ", line)).empty());
  }
  CHECK(RulesMatching("[drm:radeon_resume [radeon]] *ERROR* atombios stuck in loop").empty());
}

TEST_CASE("a pattern finds the GPU's address where no prefix gives it") {
  for (const char* line :
       {"amdgpu: probe of 0000:0b:00.0 failed with error -22",
        "[drm] Initialized amdgpu 3.64.0 for 0000:0b:00.0 on minor 1",
        "DMAR: [DMA Read NO_PASID] Request device [0b:00.0] fault addr 0x1000",
        "DMAR: [DMA Write PASID 0x1] Request device [0000:0b:00.0] fault addr 0x1000"}) {
    CAPTURE(line);
    const auto reports = BuiltinRules().Match({.text = line});
    REQUIRE(reports.size() == 1);
    CHECK(reports[0].pci == "0000:0b:00.0");
  }
}

// A crash report begins with the program's name, of up to 15 characters, and ends with a file's.
TEST_CASE("no choice of a program's name and file name makes its crash a fault of the GPU") {
  for (const auto& [ids, lines] : Wordings()) {
    for (const std::string& line : lines) {
      for (const char* prefix : {"", "[drm] ", "amdgpu: ", "[drm:a] ", "kfd kfd: "}) {
        const std::string crash =
            StrCat((prefix + line).substr(0, 15), "[77]: segfault at 0 ip 0 sp 0 error 4 in ", line,
                   "[1+2]");
        CAPTURE(crash);
        REQUIRE(RulesMatching(crash).empty());
      }
    }
  }
}

TEST_CASE("a mangled line is quoted as one short line of printable text") {
  Random random;
  for (int round = 0; round < 2000; ++round) {
    const std::string line = random.Mangle(kDevice + random.Pick(random.Pick(Wordings()).second));
    for (const health::KernelReport& report : BuiltinRules().Match({.text = line})) {
      REQUIRE(report.line.text == OneLine(report.line.text, 200));
    }
  }
}

TEST_CASE("a failure that names no GPU goes to the GPU that failed with it") {
  const std::string unnamed = "[drm:psp_resume [amdgpu]] *ERROR* PSP resume failed";
  const auto named = [](const char* bus) {
    return StrCat("amdgpu 0000:", bus, ":00.0: amdgpu: amdgpu_device_ip_resume failed (-22).");
  };
  Strings gpus;
  for (const health::KernelReport& report : BuiltinRules().MatchAll({{100, "a", unnamed},
                                                                     {100, "a", named("03")},
                                                                     {101, "a", unnamed},
                                                                     {101, "a", named("04")},
                                                                     {102, "b", unnamed},
                                                                     {500, "a", unnamed}})) {
    gpus.push_back(report.pci);
  }
  CHECK(gpus == Strings{"0000:03:00.0", "0000:03:00.0", "0000:04:00.0", "0000:04:00.0", "", ""});
}

}  // namespace
}  // namespace mlstack::testing
