#include <fstream>

#include "gpu/probe/exercise.h"

namespace mlstack::probe {
namespace {

// Returns the host's available memory, including page cache that can be reclaimed.
size_t AvailableOnHost() {
  std::ifstream facts("/proc/meminfo");
  std::string word;
  while (facts >> word && word != "MemAvailable:") {
  }
  size_t kilobytes = 0;
  facts >> kilobytes;
  return kilobytes * 1024;
}

// Leaves some memory free for the desktop, and on an APU for the system.
size_t BytesToTest(const Exercise& exercise) {
  if (exercise.quick) return exercise.StreamBytes();
  const size_t most = exercise.gpu.FreeBytes() / 10 * 8;
  return exercise.gpu.device().shares_memory ? std::min(most, AvailableOnHost() / 2) : most;
}

std::vector<Buffer> TakeMemory(const Exercise& exercise) {
  const size_t piece = std::min(exercise.StreamBytes(), 256 * kMiB);
  const size_t wanted = std::max<size_t>(BytesToTest(exercise) / piece, 1);
  std::vector<Buffer> pieces;
  try {
    while (pieces.size() < wanted) pieces.push_back(exercise.gpu.Allocate(piece));
  } catch (const Stop& stop) {
    // Free memory may be fragmented, so settle for fewer pieces.
    if (stop.outcome != kNoMemory || pieces.size() < 2) throw;
    pieces.pop_back();
  }
  return pieces;
}

kernel::Mismatches CheckPiece(Gpu& gpu, const Buffer& piece, uint32_t pattern, uint64_t first) {
  return gpu.Compare([&](void* out) {
    gpu.Stream("check_pattern", piece.bytes,
               {.a = piece.get(), .out = out, .pattern = pattern, .first = first});
  });
}

// The GPU checks its own memory, so the CPU verifies that the GPU wrote the pattern and detects a
// flipped bit.
void ProveChecker(Gpu& gpu, const Buffer& piece, uint32_t pattern) {
  gpu.Read<uint32_t>(piece, [&](size_t i, uint32_t word) {
    Expect("word", i, word, kernel::PatternWord(pattern, i));
  });
  const size_t place = piece.bytes / 4 - 1;
  const uint32_t flipped = kernel::PatternWord(pattern, place) ^ 1U;
  gpu.Copy(piece.get() + place * 4, &flipped, 4, Hip::kToDevice);
  const kernel::Mismatches found = CheckPiece(gpu, piece, pattern, 0);
  if (found.count != 1 || found.word != place)
    throw Stop(kWrongResult, "the GPU found ", found.count, " wrong words, where the CPU put one");
}

}  // namespace

void RunPattern(Gpu& gpu, const std::vector<Buffer>& pieces, uint32_t pattern) {
  const size_t words = pieces[0].bytes / 4;
  for (size_t i = 0; i < pieces.size(); ++i) {
    gpu.Stream("write_pattern", pieces[i].bytes,
               {.out = pieces[i].get(), .pattern = pattern, .first = i * words});
  }
  for (size_t i = 0; i < pieces.size(); ++i) {
    const kernel::Mismatches found = CheckPiece(gpu, pieces[i], pattern, i * words);
    if (found.count == 0) continue;
    throw Stop(kWrongResult, "memory did not hold pattern ", pattern, " in ", found.count,
               found.count == 1 ? " word" : " words", ", as at byte ", (i * words + found.word) * 4,
               " of those tested");
  }
}

void TestMemory(const Exercise& exercise) {
  const auto start = Clock::now();
  const std::vector<Buffer> pieces = TakeMemory(exercise);
  uint32_t pattern = 0;
  while (pattern < kernel::kFixedPatterns + 2 || SecondsSince(start) < exercise.seconds)
    RunPattern(exercise.gpu, pieces, pattern++);
  ProveChecker(exercise.gpu, pieces[0], pattern - 1);
  exercise.trial.detail =
      Text(pattern, " patterns over ", pieces.size() * pieces[0].bytes / kMiB, " MiB");
}

}  // namespace mlstack::probe
