#include "gpu/probe/session.h"

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <deque>
#include <thread>

#include "gpu/probe/exercise.h"

namespace mlstack::probe {
namespace {

using Test = void (*)(const Exercise&);
const std::map<std::string, Test>& Tests() {
  static const std::map<std::string, Test> kTests = {
      {"vector-add", TestVectorAdd}, {"device-copy", TestDeviceCopy}, {"host-copy", TestHostCopy},
      {"peer-copy", TestPeerCopy},   {"memory", TestMemory},          {"gemm-fp32", TestGemmFp32},
      {"gemm-fp16", TestGemmFp16},   {"softmax", TestSoftmax},        {"rmsnorm", TestRmsNorm},
      {"attention", TestAttention},  {"stress", TestStress}};
  return kTests;
}

// Returns the devices of the card at `pci`. The runtime may list a card's partitions as further PCI
// functions, which do not exist in sysfs.
std::vector<Device> DevicesOf(const std::string& pci, const std::vector<Device>& devices,
                              const Session& session) {
  const auto slot = [](const std::string& address) { return address.substr(0, address.find('.')); };
  std::vector<Device> own;
  for (Device device : devices) {
    const bool is_another = std::ranges::count(session.gpus, device.pci) > 0;
    if (device.pci != pci && (is_another || slot(device.pci) != slot(pci))) continue;
    device.pci = pci;
    device.partition = static_cast<int>(own.size());
    device.integrated = std::ranges::count(session.integrated, pci) > 0;
    device.shares_memory = std::ranges::count(session.shared, pci) > 0;
    own.push_back(device);
  }
  if (own.empty()) StopUnseen(Text("the HIP runtime does not list the GPU at ", pci));
  return own;
}

void ReportUnreached(const std::string& pci, const Stop& stop) {
  ReportEnd(
      {.name = "runtime", .device = {.pci = pci}, .outcome = stop.outcome, .detail = stop.what()});
}

bool IsSound(const char* outcome) { return outcome == kPass || outcome == kSkipped; }

// Runs one test on one GPU, reports it, and returns its outcome.
const char* RunTrial(const std::string& name, Gpu& gpu, Gpu* peer, const Session& session,
                     double seconds) {
  Trial trial{.name = name, .device = gpu.device(), .outcome = kPass};
  const auto attempt = [&](const auto& work) {
    try {
      work();
    } catch (const Stop& stop) {
      trial.outcome = stop.outcome;
      trial.detail = stop.what();
    } catch (const std::bad_alloc&) {
      trial.outcome = kNoMemory;
      trial.detail = "the host is out of memory";
    }
  };
  ReportBegin(trial);
  attempt([&] {
    gpu.Select();
    Tests().at(name)({.gpu = gpu,
                      .peer = peer,
                      .quick = session.quick,
                      .samples = session.samples,
                      .seconds = seconds,
                      .trial = trial});
  });
  // A fault that the runtime reports late belongs to this test, and explains any wrong result.
  if (trial.outcome != kError) attempt([&] { gpu.Select(); });
  // Timings mean nothing if the test did not pass.
  if (trial.outcome != kPass) trial.measurements.clear();
  trial.kernels = gpu.TakeKernelOrigin();
  ReportEnd(trial);
  return trial.outcome;
}

// One GPU at a time, so that a crash has one culprit and no figure includes another GPU's load.
// Returns false if the runtime gave an error.
bool RunInTurn(std::deque<Gpu>& gpus, const Session& session, bool& passed) {
  std::vector<Gpu*> peers;
  for (Gpu& gpu : gpus) {
    const double share = session.seconds / static_cast<double>(gpus.size());
    bool sound = true;
    for (const std::string& name : session.tests) {
      if (name == "stress" || name == "peer-copy") continue;
      const char* outcome = RunTrial(name, gpu, nullptr, session, share);
      if (outcome == kError) return false;
      sound &= IsSound(outcome);
    }
    passed &= sound;
    if (sound && !gpu.device().integrated) peers.push_back(&gpu);
  }
  // peer-copy runs last, and only between cards that passed, since a fault in the motherboard or in
  // the other card also makes it fail.
  for (size_t i = 0; i < gpus.size() && std::ranges::count(session.tests, "peer-copy") > 0; ++i) {
    const size_t place = std::ranges::find(peers, &gpus[i]) - peers.begin();
    Gpu* peer =
        peers.size() > 1 && place < peers.size() ? peers[(place + 1) % peers.size()] : nullptr;
    const char* outcome = RunTrial("peer-copy", gpus[i], peer, session, 0);
    if (outcome == kError) return false;
    passed &= IsSound(outcome);
  }
  return true;
}

// Stresses all GPUs at once, since the power supply and the cooling are under test too.
bool RunStress(std::deque<Gpu>& gpus, const Session& session) {
  std::atomic<bool> passed = true;
  std::deque<std::jthread> threads;
  for (Gpu& gpu : gpus) {
    threads.emplace_back([&] {
      if (!IsSound(RunTrial("stress", gpu, nullptr, session, session.seconds))) passed = false;
    });
  }
  threads.clear();
  return passed;
}

bool RunTests(const Hip& hip, const Session& session, const std::vector<std::string>& cards) {
  bool passed = true;
  std::deque<Gpu> gpus;
  const std::vector<Device> devices = hip.Devices();
  for (const Device& device : cards.empty() ? devices : std::vector<Device>())
    gpus.emplace_back(hip, device, session.cache);
  for (const std::string& pci : cards) {
    try {
      for (const Device& device : DevicesOf(pci, devices, session))
        gpus.emplace_back(hip, device, session.cache);
    } catch (const Stop& stop) {
      ReportUnreached(pci, stop);
      passed = false;
    }
  }
  if (!RunInTurn(gpus, session, passed)) return false;
  if (std::ranges::count(session.tests, "stress") > 0) passed &= RunStress(gpus, session);
  return passed;
}

int RunInThisProcess(const Session& session, const std::vector<std::string>& cards) {
  try {
    const Hip hip(session.runtime);
    ReportRuntime(hip);
    return RunTests(hip, session, cards) ? 0 : 1;
  } catch (const Stop& stop) {
    if (cards.empty()) ReportUnreached("", stop);
    for (const std::string& pci : cards) ReportUnreached(pci, stop);
    return 1;
  }
}

// A GPU fault kills or corrupts the whole process. So cards that work at the same time get a
// process each, and only the card at fault is blamed. If a child dies of a signal, this process
// raises the same signal.
int RunEachCardInAChild(const Session& session) {
  int status = 0;
  for (const std::string& pci : session.gpus) {
    const pid_t child = ::fork();
    if (child == 0) ::_exit(RunInThisProcess(session, {pci}));
    if (child > 0) continue;
    ReportUnreached(pci, Stop(kNoMemory, "the host cannot start a process for this GPU"));
    status = 1;
  }
  int signal = 0;
  for (int ending = 0; ::wait(&ending) > 0;) {
    if (WIFSIGNALED(ending)) signal = WTERMSIG(ending);
    if (WIFEXITED(ending)) status = std::max(status, WEXITSTATUS(ending));
  }
  if (signal != 0) (void)std::raise(signal);
  return status;
}

}  // namespace

std::vector<std::string> TestNames() {
  std::vector<std::string> names;
  for (const auto& [name, test] : Tests()) names.push_back(name);
  return names;
}

int Run(const Session& session) {
  const bool together = session.tests == std::vector<std::string>{"stress"};
  return together && session.gpus.size() > 1 ? RunEachCardInAChild(session)
                                             : RunInThisProcess(session, session.gpus);
}

}  // namespace mlstack::probe
