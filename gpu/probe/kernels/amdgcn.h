// The AMD GPU intrinsics that the probe's kernels use. This file needs no header and no device
// library, so that a plain clang, or any ROCm's hipRTC, can compile the kernels.
#pragma once

#include "gpu/probe/kernels/arguments.h"

#define KERNEL extern "C" __attribute__((global, amdgpu_flat_work_group_size(256, 256)))
#define DEVICE __attribute__((device, always_inline)) inline
#define SHARED __attribute__((shared))

namespace mlstack::kernel {

DEVICE u32 ThreadId() { return __builtin_amdgcn_workitem_id_x(); }
DEVICE u32 BlockId() { return __builtin_amdgcn_workgroup_id_x(); }
DEVICE float Exp2(float x) { return __builtin_exp2f(x); }
DEVICE float Sqrt(float x) { return __builtin_sqrtf(x); }
DEVICE void AtomicAdd(u32* sum, u32 amount) { __atomic_fetch_add(sum, amount, __ATOMIC_RELAXED); }

// The fence need only order shared memory. Older compilers have no fence as narrow as that.
#if __clang_major__ >= 19
#define FENCE(order) __builtin_amdgcn_fence(order, "workgroup", "local")
#else
#define FENCE(order) __builtin_amdgcn_fence(order, "workgroup")
#endif
DEVICE void Barrier() {
  FENCE(__ATOMIC_RELEASE);
  __builtin_amdgcn_s_barrier();
  FENCE(__ATOMIC_ACQUIRE);
}

// A wave multiplies two 16x16 tiles. Each lane gives kHalves of one row of each, and gets kSums of
// one column of the product. The targets are named one by one, since each family has its own
// layout.
#if defined(__gfx908__) || defined(__gfx90a__) || defined(__gfx942__) || defined(__gfx950__) || \
    defined(__gfx9_4_generic__)
#define MATRIX_PRODUCT(a, b, sums) __builtin_amdgcn_mfma_f32_16x16x16f16(a, b, sums, 0, 0, 0)
constexpr u32 kWave = 64, kHalves = 4;
DEVICE u32 RowOfSum(u32 lane, u32 i) { return lane / 16 * 4 + i; }
#elif defined(__gfx1100__) || defined(__gfx1101__) || defined(__gfx1102__) || \
    defined(__gfx1103__) || defined(__gfx1150__) || defined(__gfx1151__) ||   \
    defined(__gfx1152__) || defined(__gfx1153__) || defined(__gfx11_generic__)
#define MATRIX_PRODUCT __builtin_amdgcn_wmma_f32_16x16x16_f16_w32
constexpr u32 kWave = 32, kHalves = 16;
DEVICE u32 RowOfSum(u32 lane, u32 i) { return i * 2 + lane / 16; }
#elif defined(__gfx1200__) || defined(__gfx1201__) || defined(__gfx12_generic__)
#define MATRIX_PRODUCT __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12
constexpr u32 kWave = 32, kHalves = 8;
DEVICE u32 RowOfSum(u32 lane, u32 i) { return lane / 16 * 8 + i; }
#endif

#ifdef MATRIX_PRODUCT
constexpr u32 kSums = 16 * 16 / kWave;
using Operand = _Float16 __attribute__((ext_vector_type(kHalves)));
using Sums = float __attribute__((ext_vector_type(kSums)));

DEVICE Operand LoadOperand(const u16* tile, u32 stride, u32 lane) {
  Operand operand;
  __builtin_memcpy(&operand, tile + lane % 16 * stride + lane / 16 * kHalves % 16, sizeof(operand));
  return operand;
}
#endif

}  // namespace mlstack::kernel
