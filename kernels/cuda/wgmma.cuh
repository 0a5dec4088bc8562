#pragma once

#include "kernels/cuda/ptx.cuh"

// Wrappers for wgmma, Hopper's asynchronous matrix multiply. A warpgroup of four warps computes 64 rows of
// the result, 16 in each warp. The accumulator is an array of fragments of 8 columns, each laid out as in
// mma_m16n8k16. One instruction covers 32 bytes of K.

namespace infer_dist::kernels {

constexpr int warpgroup_size = 128;

// The tag for FP8 e4m3 operands. The tensor cores accumulate those with only about 14 bits of precision.
struct Float8 {};

// Builds wgmma's descriptors for a matrix in shared memory. The matrix is stored as slabs of 64 16-bit
// columns, `slab_bytes` apart, with the 128-byte swizzle, and is aligned to 1,024 bytes.
struct WgmmaOperand {
  uint32_t low;  // the descriptor's low half; the high half is constant

  __device__ WgmmaOperand(uint32_t address, int slab_bytes) : low(address >> 4 | slab_bytes >> 4 << 16) {}

  __device__ uint64_t descriptor(int byte_offset) const {
    constexpr uint64_t eight_rows = 1024 >> 4;
    constexpr uint64_t swizzle_128_bytes = 1;
    return (low + (byte_offset >> 4)) | eight_rows << 32 | swizzle_128_bytes << 62;
  }
};

// A descriptor that presents a single unswizzled row as an operand of 8 rows. `pitch` is the distance in
// bytes between the row's 16-byte pieces. The other seven rows alias the bytes that follow, so their results
// are garbage.
__device__ inline uint64_t gemv_row_descriptor(uint32_t address, uint64_t pitch) {
  constexpr uint32_t within_block = 0x3ffff;
  return (address & within_block) >> 4 | pitch >> 4 << 16;
}

// Required before the first wgmma, and after other instructions have written registers that a wgmma uses.
__device__ inline void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
__device__ inline void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

// Waits until at most `Pending` committed groups of wgmmas are still running.
template <int Pending>
__device__ void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}

// A compiler barrier for registers that a wgmma uses asynchronously: their uses cannot move across it. Put it
// next to wgmma_wait. It emits no instruction.
template <int Tiles>
__device__ void fence_registers(float (&tiles)[Tiles][4]) {
#pragma unroll
  for (int i = 0; i < Tiles * 4; ++i) asm volatile("" : "+f"(tiles[i / 4][i % 4])::"memory");
}

template <int Tiles>
__device__ void fence_registers(uint32_t (&tiles)[Tiles][4]) {
#pragma unroll
  for (int i = 0; i < Tiles * 4; ++i) asm volatile("" : "+r"(tiles[i / 4][i % 4])::"memory");
}

// Inline PTX must name every accumulator register, in the instruction's text (NAMES) and as an operand
// (RESULT).
#define INFER_DIST_TILE(i) "+f"(c[i][0]), "+f"(c[i][1]), "+f"(c[i][2]), "+f"(c[i][3])
#define INFER_DIST_FOUR_TILES(i) \
  INFER_DIST_TILE(i), INFER_DIST_TILE((i) + 1), INFER_DIST_TILE((i) + 2), INFER_DIST_TILE((i) + 3)
#define INFER_DIST_RESULT_8 INFER_DIST_TILE(0)
#define INFER_DIST_RESULT_16 INFER_DIST_RESULT_8, INFER_DIST_TILE(1)
#define INFER_DIST_RESULT_32 INFER_DIST_FOUR_TILES(0)
#define INFER_DIST_RESULT_64 INFER_DIST_RESULT_32, INFER_DIST_FOUR_TILES(4)
#define INFER_DIST_RESULT_96 INFER_DIST_RESULT_64, INFER_DIST_FOUR_TILES(8)
#define INFER_DIST_RESULT_128 INFER_DIST_RESULT_96, INFER_DIST_FOUR_TILES(12)
#define INFER_DIST_RESULT_160 INFER_DIST_RESULT_128, INFER_DIST_FOUR_TILES(16)
#define INFER_DIST_RESULT_192 INFER_DIST_RESULT_160, INFER_DIST_FOUR_TILES(20)
#define INFER_DIST_RESULT_224 INFER_DIST_RESULT_192, INFER_DIST_FOUR_TILES(24)
#define INFER_DIST_RESULT_256 INFER_DIST_RESULT_224, INFER_DIST_FOUR_TILES(28)
#define INFER_DIST_NAMES_8 "%0, %1, %2, %3"
#define INFER_DIST_NAMES_16 INFER_DIST_NAMES_8 ", %4, %5, %6, %7"
#define INFER_DIST_NAMES_32 INFER_DIST_NAMES_16 ", %8, %9, %10, %11, %12, %13, %14, %15"
#define INFER_DIST_NAMES_64 \
  INFER_DIST_NAMES_32 ", %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define INFER_DIST_NAMES_96 \
  INFER_DIST_NAMES_64 ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47"
#define INFER_DIST_NAMES_128 \
  INFER_DIST_NAMES_96 ", %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define INFER_DIST_NAMES_160 \
  INFER_DIST_NAMES_128 ", %64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79"
#define INFER_DIST_NAMES_192 \
  INFER_DIST_NAMES_160 ", %80, %81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95"
#define INFER_DIST_NAMES_224 \
  INFER_DIST_NAMES_192       \
  ", %96, %97, %98, %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111"
#define INFER_DIST_NAMES_256 \
  INFER_DIST_NAMES_224       \
  ", %112, %113, %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127"
#define INFER_DIST_TYPED_WGMMA(columns, types, adds, rest, ...)                                        \
  asm volatile("{ .reg .pred p; setp.ne.b32 p, " adds                                                  \
               ", 0; wgmma.mma_async.sync.aligned.m64n" #columns types " {" INFER_DIST_NAMES_##columns \
               "}, " rest "; }"                                                                        \
               : INFER_DIST_RESULT_##columns                                                           \
               : __VA_ARGS__)
#define INFER_DIST_WGMMA(columns, ...)                                 \
  if constexpr (std::is_same_v<T, Bfloat16>) {                         \
    INFER_DIST_TYPED_WGMMA(columns, "k16.f32.bf16.bf16", __VA_ARGS__); \
  } else {                                                             \
    INFER_DIST_TYPED_WGMMA(columns, "k16.f32.f16.f16", __VA_ARGS__);   \
  }
#define INFER_DIST_WGMMA_SS(columns, operands, adds)                                                 \
  if constexpr (Columns == (columns) && std::is_same_v<T, Float8>) {                                 \
    INFER_DIST_TYPED_WGMMA(columns, "k32.f32.e4m3.e4m3", adds, operands ", p, 1, 1", "l"(a), "l"(b), \
                           "r"(flag));                                                               \
  } else if constexpr (Columns == (columns)) {                                                       \
    INFER_DIST_WGMMA(columns, adds, operands ", p, 1, 1, 0, 0", "l"(a), "l"(b), "r"(flag))           \
  }

// NOLINTBEGIN(bugprone-branch-clone): it takes any two asm statements for equal

// c[64, Columns] = a[64, 16] b[Columns, 16]^T, plus c if `adds`. Both operands are in shared memory ("ss"),
// given by descriptors. For Float8, K is 32.
template <typename T, int Columns>
__device__ void wgmma_ss(float (*c)[4], uint64_t a, uint64_t b, bool adds) {
  static_assert(Columns == 8 || Columns == 16 || (Columns % 32 == 0 && Columns <= 256));
  const int flag = adds ? 1 : 0;
  INFER_DIST_WGMMA_SS(8, "%4, %5", "%6")
  INFER_DIST_WGMMA_SS(16, "%8, %9", "%10")
  INFER_DIST_WGMMA_SS(32, "%16, %17", "%18")
  INFER_DIST_WGMMA_SS(64, "%32, %33", "%34")
  INFER_DIST_WGMMA_SS(96, "%48, %49", "%50")
  INFER_DIST_WGMMA_SS(128, "%64, %65", "%66")
  INFER_DIST_WGMMA_SS(160, "%80, %81", "%82")
  INFER_DIST_WGMMA_SS(192, "%96, %97", "%98")
  INFER_DIST_WGMMA_SS(224, "%112, %113", "%114")
  INFER_DIST_WGMMA_SS(256, "%128, %129", "%130")
}

// c[64, Columns] += a[64, 16] b[16, Columns]. `a` is in registers, laid out as for mma_m16n8k16, and `b` is
// in shared memory ("rs").
template <typename T, int Columns>
__device__ void wgmma_rs(float (*c)[4], const uint32_t (&a)[4], uint64_t b) {
  static_assert(Columns == 64 || Columns == 128);
  if constexpr (Columns == 64) {
    INFER_DIST_WGMMA(64, "1", "{%32, %33, %34, %35}, %36, p, 1, 1, 1", "r"(a[0]), "r"(a[1]), "r"(a[2]),
                     "r"(a[3]), "l"(b))
  } else {
    INFER_DIST_WGMMA(128, "1", "{%64, %65, %66, %67}, %68, p, 1, 1, 1", "r"(a[0]), "r"(a[1]), "r"(a[2]),
                     "r"(a[3]), "l"(b))
  }
}

// NOLINTEND(bugprone-branch-clone)

}  // namespace infer_dist::kernels
