// The probe's matrix product kernels: out = a times the transpose of b, all square. Each block
// computes one tile of `out`.
#pragma once

#include "gpu/probe/kernels/arguments.h"

namespace mlstack::kernel {

KERNEL void gemm_fp32(Arguments args) {
  constexpr u32 kStep = 16;
  // Each thread computes kSpan by kSpan values.
  constexpr u32 kSpan = 8;
  constexpr u32 kAcross = kTile / kSpan;
  // The padding spreads a column over the banks.
  SHARED float left[kStep][kTile + 4];
  SHARED float right[kStep][kTile + 4];
  const u32 n = args.size;
  const u32 top = BlockId() / (n / kTile) * kTile;
  const u32 side = BlockId() % (n / kTile) * kTile;
  const u32 row = ThreadId() / kAcross * kSpan;
  const u32 column = ThreadId() % kAcross;

  float sums[kSpan][kSpan] = {};
  for (u32 from = 0; from < n; from += kStep) {
    for (u32 pass = 0; pass < kTile * kStep / kBlock; ++pass) {
      const u32 line = (pass * kBlock + ThreadId()) / kStep;
      const u32 k = ThreadId() % kStep;
      left[k][line] = static_cast<const float*>(args.a)[(top + line) * n + from + k];
      right[k][line] = static_cast<const float*>(args.b)[(side + line) * n + from + k];
    }
    Barrier();
    for (u32 k = 0; k < kStep; ++k) {
      for (u32 i = 0; i < kSpan; ++i) {
        for (u32 j = 0; j < kSpan; ++j)
          sums[i][j] += left[k][row + i] * right[k][column + j * kAcross];
      }
    }
    Barrier();
  }
  for (u32 i = 0; i < kSpan; ++i) {
    for (u32 j = 0; j < kSpan; ++j)
      static_cast<float*>(args.out)[(top + row + i) * n + side + column + j * kAcross] = sums[i][j];
  }
}

#ifdef MATRIX_PRODUCT
// Half-precision inputs and single-precision sums, on the matrix units.
KERNEL void gemm_fp16(Arguments args) {
  // In pieces of eight halves.
  constexpr u32 kStep = 4;
  constexpr u32 kStride = (kStep + 1) * 8;
  // Each wave computes a band of kDown by kAcross 16x16 tiles.
  constexpr u32 kAcross = kTile / 16;
  constexpr u32 kDown = kAcross / (kBlock / kWave);
  struct alignas(16) Piece {
    u16 at[8];
  };
  SHARED Piece left[kTile][kStep + 1];
  SHARED Piece right[kTile][kStep + 1];
  const u32 n = args.size;
  const u32 top = BlockId() / (n / kTile) * kTile;
  const u32 side = BlockId() % (n / kTile) * kTile;
  const u32 lane = ThreadId() % kWave;
  const u32 band = ThreadId() / kWave * kDown * 16;

  Sums sums[kDown][kAcross] = {};
  for (u32 from = 0; from < n / 8; from += kStep) {
    for (u32 pass = 0; pass < kTile * kStep / kBlock; ++pass) {
      const u32 line = (pass * kBlock + ThreadId()) / kStep;
      const u32 k = ThreadId() % kStep;
      left[line][k] = static_cast<const Piece*>(args.a)[(top + line) * (n / 8) + from + k];
      right[line][k] = static_cast<const Piece*>(args.b)[(side + line) * (n / 8) + from + k];
    }
    Barrier();
    for (u32 k = 0; k < kStep; k += 2) {
      for (u32 i = 0; i < kDown; ++i) {
        const Operand rows = LoadOperand(left[band + i * 16][k].at, kStride, lane);
        for (u32 j = 0; j < kAcross; ++j) {
          const Operand columns = LoadOperand(right[j * 16][k].at, kStride, lane);
          sums[i][j] = MATRIX_PRODUCT(rows, columns, sums[i][j]);
        }
      }
    }
    Barrier();
  }
  for (u32 i = 0; i < kDown; ++i) {
    for (u32 j = 0; j < kAcross; ++j) {
      for (u32 sum = 0; sum < kSums; ++sum) {
        const u32 row = top + band + i * 16 + RowOfSum(lane, sum);
        static_cast<float*>(args.out)[row * n + side + j * 16 + lane % 16] = sums[i][j][sum];
      }
    }
  }
}
#endif

}  // namespace mlstack::kernel
