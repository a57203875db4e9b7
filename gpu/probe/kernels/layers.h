// The probe's kernels for the layers of a transformer: softmax, RMSNorm and attention.
#pragma once

#include "gpu/probe/kernels/arguments.h"

namespace mlstack::kernel {

constexpr float kLowest = -1e30F;

DEVICE float Exp(float x) { return Exp2(x * 1.44269504F); }
DEVICE float Larger(float a, float b) { return a > b ? a : b; }

// The largest, or the sum, of the values of the block's threads.
DEVICE float Reduce(float value, bool largest, float* shared) {
  const u32 self = ThreadId();
  shared[self] = value;
  Barrier();
  for (u32 half = kBlock / 2; half > 0; half /= 2) {
    if (self < half) {
      shared[self] =
          largest ? Larger(shared[self], shared[self + half]) : shared[self] + shared[self + half];
    }
    Barrier();
  }
  const float result = shared[0];
  Barrier();
  return result;
}

// A block for each row.
KERNEL void softmax(Arguments args) {
  SHARED float shared[kBlock];
  const float* in = static_cast<const float*>(args.a) + u64{BlockId()} * args.size;
  float* out = static_cast<float*>(args.out) + u64{BlockId()} * args.size;
  float most = kLowest;
  for (u32 i = ThreadId(); i < args.size; i += kBlock) most = Larger(most, in[i]);
  most = Reduce(most, true, shared);
  float sum = 0;
  for (u32 i = ThreadId(); i < args.size; i += kBlock) sum += Exp(in[i] - most);
  const float scale = 1 / Reduce(sum, false, shared);
  for (u32 i = ThreadId(); i < args.size; i += kBlock) out[i] = Exp(in[i] - most) * scale;
}

// A block for each row of a, with the weights in b.
KERNEL void rmsnorm(Arguments args) {
  SHARED float shared[kBlock];
  const float* in = static_cast<const float*>(args.a) + u64{BlockId()} * args.size;
  float* out = static_cast<float*>(args.out) + u64{BlockId()} * args.size;
  float squares = 0;
  for (u32 i = ThreadId(); i < args.size; i += kBlock) squares += in[i] * in[i];
  const float mean = Reduce(squares, false, shared) / static_cast<float>(args.size);
  const float scale = 1 / Sqrt(mean + kRmsEpsilon);
  for (u32 i = ThreadId(); i < args.size; i += kBlock)
    out[i] = in[i] * scale * static_cast<const float*>(args.b)[i];
}

// A thread for each query in a, over the keys in b and the values in c. The softmax is rescaled as
// it goes, so the scores are never stored.
KERNEL void attention(Arguments args) {
  constexpr u32 kKeysAtOnce = 32;
  SHARED float keys[kKeysAtOnce * kHead];
  SHARED float values[kKeysAtOnce * kHead];
  const u32 row = BlockId() * kBlock + ThreadId();
  const u32 head = BlockId() / (args.size / kBlock) * args.size;
  const float scale = 1 / Sqrt(kHead);
  float query[kHead];
  float mix[kHead] = {};
  for (u32 d = 0; d < kHead; ++d)
    query[d] = static_cast<const float*>(args.a)[row * kHead + d] * scale;

  float most = kLowest;
  float sum = 0;
  for (u32 from = head; from < head + args.size; from += kKeysAtOnce) {
    for (u32 i = ThreadId(); i < kKeysAtOnce * kHead; i += kBlock) {
      keys[i] = static_cast<const float*>(args.b)[from * kHead + i];
      values[i] = static_cast<const float*>(args.c)[from * kHead + i];
    }
    Barrier();
    for (u32 key = 0; key < kKeysAtOnce; ++key) {
      float score = 0;
      for (u32 d = 0; d < kHead; ++d) score += query[d] * keys[key * kHead + d];
      const float highest = Larger(most, score);
      const float shrink = Exp(most - highest);
      const float weight = Exp(score - highest);
      most = highest;
      sum = sum * shrink + weight;
      for (u32 d = 0; d < kHead; ++d) mix[d] = mix[d] * shrink + weight * values[key * kHead + d];
    }
    Barrier();
  }
  const float share = 1 / sum;
  for (u32 d = 0; d < kHead; ++d) static_cast<float*>(args.out)[row * kHead + d] = mix[d] * share;
}

}  // namespace mlstack::kernel
