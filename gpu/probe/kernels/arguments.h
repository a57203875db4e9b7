// The constants, argument types and memory patterns that the probe's kernels share with the host
// code.
#pragma once

namespace mlstack::kernel {

using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;

// Threads in every block. With that fixed, a kernel needs no hidden argument.
constexpr u32 kBlock = 256;
// The side of the square that one block of a GEMM computes.
constexpr u32 kTile = 128;
// The width of one head of attention.
constexpr u32 kHead = 64;
constexpr float kRmsEpsilon = 1e-5F;

// Each thread of a streaming kernel moves one of these.
template <typename T>
struct alignas(16) Quad {
  T at[4];
};

// Every kernel takes this, and reads the fields that it needs.
struct Arguments {
  const void* a;
  const void* b;
  const void* c;
  void* out;
  // The side of a matrix, or the length of a row or a sequence.
  u32 size;
  u32 pattern;
  // The place of the buffer's first word within all the memory under test.
  u64 first;
};

// What a comparing kernel found.
struct Mismatches {
  u32 count;
  // The index of one of them.
  u32 word;
};

constexpr u32 Scramble(u64 value) {
  value = (value + 1) * 0x9e3779b97f4a7c15ULL;
  value = (value ^ (value >> 29U)) * 0xbf58476d1ce4e5b9ULL;
  return static_cast<u32>(value >> 32U);
}

// Each odd pattern is the inverse of the one before, so every bit is seen to hold both values:
// solid, alternating, a walking bit, the word's own place, and from then on random.
constexpr u32 kFixedPatterns = 8;
constexpr u32 PatternWord(u32 pattern, u64 place) {
  u32 word = 0;
  if (pattern / 2 == 1) word = 0x55555555U;
  if (pattern / 2 == 2) word = 1U << (place % 32);
  if (pattern / 2 == 3) word = static_cast<u32>(place ^ (place >> 32U));
  if (pattern >= kFixedPatterns) word = Scramble(place + (u64{pattern / 2} << 44U));
  return pattern % 2 == 0 ? word : ~word;
}

}  // namespace mlstack::kernel
