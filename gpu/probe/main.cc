#include <CLI/CLI.hpp>
#include <unistd.h>

#include <deque>
#include <fstream>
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

struct Options {
  std::string runtime;
  std::vector<std::string> tests;
  std::vector<std::string> gpus;
  std::vector<std::string> integrated;
  std::vector<std::string> shared;
  bool quick = false;
  size_t samples = 11;
  double seconds = 0;
  KernelCache cache;
  std::string compile;
  std::string output;
};

// The runtime may number a card's partitions as functions of its PCI device, which sysfs lacks.
std::vector<Device> DevicesOf(const std::string& pci, const std::vector<Device>& devices,
                              const Options& options) {
  const auto slot = [](const std::string& address) { return address.substr(0, address.find('.')); };
  std::vector<Device> own;
  for (Device device : devices) {
    const bool is_another = std::ranges::count(options.gpus, device.pci) > 0;
    if (device.pci != pci && (is_another || slot(device.pci) != slot(pci))) continue;
    device.pci = pci;
    device.partition = static_cast<int>(own.size());
    device.integrated = std::ranges::count(options.integrated, pci) > 0;
    device.shares_memory = std::ranges::count(options.shared, pci) > 0;
    own.push_back(device);
  }
  if (own.empty()) StopUnseen(Text("the HIP runtime does not list the GPU at ", pci));
  return own;
}

void ReportUnreached(const std::string& pci, const Stop& stop) {
  ReportEnd(
      {.name = "runtime", .device = {.pci = pci}, .outcome = stop.outcome, .detail = stop.what()});
}

bool RunTrial(const std::string& name, Gpu& gpu, Gpu* peer, const Options& options,
              double seconds) {
  Trial trial{.name = name, .device = gpu.device(), .outcome = kPass};
  ReportBegin(trial);
  try {
    gpu.Select();
    Tests().at(name)({.gpu = gpu,
                      .peer = peer,
                      .quick = options.quick,
                      .samples = options.samples,
                      .seconds = seconds,
                      .trial = trial});
  } catch (const Stop& stop) {
    trial.outcome = stop.outcome;
    trial.detail = stop.what();
  } catch (const std::bad_alloc&) {
    trial.outcome = kNoMemory;
    trial.detail = "the host is out of memory";
  }
  // The speed of a wrong result is no figure.
  if (trial.outcome != kPass) trial.measurements.clear();
  trial.kernels = gpu.TakeKernelOrigin();
  ReportEnd(trial);
  return trial.outcome == kPass || trial.outcome == kSkipped;
}

bool RunTests(const Hip& hip, const Options& options) {
  std::atomic<bool> passed = true;
  std::deque<Gpu> gpus;
  const std::vector<Device> devices = hip.Devices();
  for (const Device& device : options.gpus.empty() ? devices : std::vector<Device>())
    gpus.emplace_back(hip, device, options.cache);
  for (const std::string& pci : options.gpus) {
    try {
      for (const Device& device : DevicesOf(pci, devices, options))
        gpus.emplace_back(hip, device, options.cache);
    } catch (const Stop& stop) {
      ReportUnreached(pci, stop);
      passed = false;
    }
  }
  // One at a time, so that a crash has one culprit and no figure another's load in it.
  std::vector<Gpu*> peers;
  for (Gpu& gpu : gpus) {
    const double share = options.seconds / static_cast<double>(gpus.size());
    bool sound = true;
    for (const std::string& name : options.tests) {
      if (name != "stress" && name != "peer-copy")
        sound &= RunTrial(name, gpu, nullptr, options, share);
    }
    if (!sound) passed = false;
    if (sound && !gpu.device().integrated) peers.push_back(&gpu);
  }
  // Last, and between cards that work, since it also fails for the board's or the other card's
  // sake.
  for (size_t i = 0; i < gpus.size() && std::ranges::count(options.tests, "peer-copy") > 0; ++i) {
    const size_t place = std::ranges::find(peers, &gpus[i]) - peers.begin();
    Gpu* peer =
        peers.size() > 1 && place < peers.size() ? peers[(place + 1) % peers.size()] : nullptr;
    if (!RunTrial("peer-copy", gpus[i], peer, options, 0)) passed = false;
  }
  // All at once, since the power supply and the cooling are under test too.
  if (std::ranges::count(options.tests, "stress") > 0) {
    std::deque<std::jthread> threads;
    for (Gpu& gpu : gpus) {
      threads.emplace_back([&] {
        if (!RunTrial("stress", gpu, nullptr, options, options.seconds)) passed = false;
      });
    }
  }
  return passed;
}

int Compile(const Options& options) {
  constexpr unsigned kPatienceSeconds = 120;
  ::alarm(kPatienceSeconds);
  try {
    const std::string image = CompileKernels(Hip(options.runtime), options.compile);
    if (std::ofstream(options.output, std::ios::binary) << image << std::flush) return 0;
    std::cerr << "cannot write " << options.output << '\n';
  } catch (const Stop& stop) {
    std::cerr << stop.what() << '\n';
  }
  return 1;
}

int Probe(const Options& options) {
  try {
    const Hip hip(options.runtime);
    ReportRuntime(hip);
    return RunTests(hip, options) ? 0 : 1;
  } catch (const Stop& stop) {
    if (options.gpus.empty()) ReportUnreached("", stop);
    for (const std::string& pci : options.gpus) ReportUnreached(pci, stop);
    return 1;
  }
}

int Main(int argc, char** argv) {
  Options options;
  CLI::App app("Runs test kernels through a HIP runtime. `mlstack diag` is the way to use it.",
               "mlstack-probe");
  app.add_option("--runtime", options.runtime, "The path of libamdhip64")->required();
  app.add_option("--test", options.tests, "Names, with commas between them")
      ->check(CLI::IsMember(Tests()).description(""))
      ->delimiter(',');
  app.add_option("--gpu", options.gpus, "A PCI address (default: all that the runtime sees)");
  app.add_option("--integrated", options.integrated, "One that is an APU's");
  app.add_option("--shared", options.shared, "One that allocates from the host's memory");
  app.add_flag("--quick", options.quick, "Small sizes and short samples");
  app.add_option("--samples", options.samples, "How many of each measurement");
  app.add_option("--seconds", options.seconds, "How long the memory or the stress test goes on");
  app.add_option("--cache", options.cache.read_from, "A folder of kernels that hipRTC compiled");
  app.add_option("--new-cache", options.cache.write_to, "The folder for more of them");
  auto* output = app.add_option("--output", options.output, "For --compile");
  app.add_option("--compile", options.compile, "Only run hipRTC, for this target")->needs(output);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  // A runtime's own exit handlers may hang or crash, which would say nothing of the GPU.
  ::_exit(options.compile.empty() ? Probe(options) : Compile(options));
}

}  // namespace
}  // namespace mlstack::probe

int main(int argc, char** argv) {  // NOLINT(*-exception-escape)
  return mlstack::probe::Main(argc, argv);
}
