// The tests that move memory. A copy within a device both reads and writes that device's memory, so
// its bytes count twice. The bytes of a copy over a link count once.

#include <cstring>

#include "gpu/probe/exercise.h"

namespace mlstack::probe {
namespace {

Buffer ScrambledBuffer(const Gpu& gpu, size_t bytes) {
  Buffer buffer = gpu.Allocate(bytes);
  gpu.Write<uint32_t>(buffer, kernel::Scramble);
  return buffer;
}

void ExpectWord(size_t place, uint32_t word) {
  if (word == kernel::Scramble(place)) return;
  throw Stop(kWrongResult, "word ", place, " of the copy is 0x", std::hex, word, ", and not 0x",
             kernel::Scramble(place));
}

}  // namespace

void TestVectorAdd(const Exercise& exercise) {
  Gpu& gpu = exercise.gpu;
  const size_t bytes = exercise.StreamBytes();
  const Buffer a = gpu.Allocate(bytes);
  const Buffer b = gpu.Allocate(bytes);
  const Buffer sum = gpu.Allocate(bytes);
  gpu.Write<float>(a, [](size_t i) { return Noise(1, i); });
  gpu.Write<float>(b, [](size_t i) { return Noise(2, i); });
  exercise.Measure("add", kBytesUnit, 3.0 * bytes, [&] {
    gpu.Stream("vector_add", bytes, {.a = a.get(), .b = b.get(), .out = sum.get()});
  });
  gpu.Read<float>(sum,
                  [](size_t i, float got) { Expect("sum", i, got, Noise(1, i) + Noise(2, i)); });
}

void TestDeviceCopy(const Exercise& exercise) {
  Gpu& gpu = exercise.gpu;
  const size_t bytes = exercise.StreamBytes();
  const Buffer from = ScrambledBuffer(gpu, bytes);
  const Buffer to = gpu.Allocate(bytes);
  exercise.Measure("by a kernel", kBytesUnit, 2.0 * bytes,
                   [&] { gpu.Stream("copy_words", bytes, {.a = from.get(), .out = to.get()}); });
  gpu.Read<uint32_t>(to, ExpectWord);
  gpu.Fill(to, 0);
  exercise.Measure("by the runtime", kBytesUnit, 2.0 * bytes,
                   [&] { gpu.Copy(to.get(), from.get(), bytes, Hip::kOnDevice); });
  gpu.Read<uint32_t>(to, ExpectWord);
}

void TestHostCopy(const Exercise& exercise) {
  const Gpu& gpu = exercise.gpu;
  const size_t bytes = std::min(exercise.StreamBytes(), (exercise.quick ? 8 : 64) * kMiB);
  const Buffer device = gpu.Allocate(bytes);
  const auto round_trip = [&](const std::string& kind, uint32_t* host) {
    gpu.Fill(device, 0);
    for (size_t i = 0; i < bytes / 4; ++i) host[i] = kernel::Scramble(i);
    exercise.Measure("to the device, " + kind, kBytesUnit, bytes,
                     [&] { gpu.Copy(device.get(), host, bytes, Hip::kToDevice); });
    std::memset(host, 0, bytes);
    exercise.Measure("to the host, " + kind, kBytesUnit, bytes,
                     [&] { gpu.Copy(host, device.get(), bytes, Hip::kToHost); });
    for (size_t i = 0; i < bytes / 4; ++i) ExpectWord(i, host[i]);
  };
  round_trip("pageable", std::vector<uint32_t>(bytes / 4).data());
  round_trip("pinned", reinterpret_cast<uint32_t*>(gpu.AllocatePageLocked(bytes).get()));
}

void TestPeerCopy(const Exercise& exercise) {
  if (exercise.peer == nullptr) throw Stop(kSkipped, "it needs two discrete GPUs that work");
  const Gpu& gpu = exercise.gpu;
  const Gpu& peer = *exercise.peer;
  const Hip& hip = gpu.hip();
  const int here = gpu.device().index;
  const int there = peer.device().index;
  const size_t bytes = std::min(
      {exercise.StreamBytes(), 256 * kMiB, static_cast<size_t>(peer.device().memory_bytes / 8)});
  int direct = 0;
  hip.Check(hip.can_access_peer(&direct, here, there), "hipDeviceCanAccessPeer");
  if (direct != 0) hip.Check(hip.enable_peer(there, 0), "hipDeviceEnablePeerAccess");
  if (direct == 0) exercise.trial.detail = "through the host";

  peer.Select();
  const Buffer to = peer.Allocate(bytes);
  gpu.Select();
  const Buffer from = ScrambledBuffer(gpu, bytes);
  exercise.Measure("to " + peer.device().pci, kBytesUnit, bytes, [&] {
    hip.Check(hip.copy_peer(to.get(), there, from.get(), here, bytes), "hipMemcpyPeer");
  });
  peer.Select();
  try {
    peer.Read<uint32_t>(to, ExpectWord);
  } catch (const Stop& stop) {
    throw Stop(stop.outcome, "at ", peer.device().pci, ", ", stop.what());
  }
}

}  // namespace mlstack::probe
