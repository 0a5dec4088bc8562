#pragma once

#include "kernels/cuda/ptx.cuh"

// The matrix products of a warpgroup: four warps, which hold 16 rows each of a result of 64, laid out as
// multiply_add's in tiles of 8 columns. They run in the background, and take 16 steps along the inner axis.

namespace infer_dist {

constexpr int warpgroup_size = 128;

// A matrix in shared memory, in slabs of 64 columns whose rows of 128 bytes are swizzled, aligned to 1,024.
struct SharedMatrix {
  uint32_t low;  // of the descriptor; the other half is always the same

  __device__ SharedMatrix(uint32_t address, int slab_bytes) : low(address >> 4 | slab_bytes >> 4 << 16) {}

  __device__ uint64_t descriptor(int byte_offset) const {
    constexpr uint64_t eight_rows = 1024 >> 4;
    constexpr uint64_t swizzle_128_bytes = 1;
    return (low + (byte_offset >> 4)) | eight_rows << 32 | swizzle_128_bytes << 62;
  }
};

// Before the first product, and whenever registers that a product uses have been written.
__device__ inline void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
__device__ inline void commit_products() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

// Until at most `Pending` committed groups are unfinished.
template <int Pending>
__device__ void await_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}

// Keeps the compiler from moving uses of these registers across this point, as across a wait.
template <int Tiles>
__device__ void pin(float (&tiles)[Tiles][4]) {
#pragma unroll
  for (int i = 0; i < Tiles * 4; ++i) asm volatile("" : "+f"(tiles[i / 4][i % 4])::"memory");
}

template <int Tiles>
__device__ void pin(uint32_t (&tiles)[Tiles][4]) {
#pragma unroll
  for (int i = 0; i < Tiles * 4; ++i) asm volatile("" : "+r"(tiles[i / 4][i % 4])::"memory");
}

// Each register of a result has to be named, in the instruction and among its operands.
#define INFER_DIST_TILE(i) "+f"(c[i][0]), "+f"(c[i][1]), "+f"(c[i][2]), "+f"(c[i][3])
#define INFER_DIST_FOUR_TILES(i) \
  INFER_DIST_TILE(i), INFER_DIST_TILE((i) + 1), INFER_DIST_TILE((i) + 2), INFER_DIST_TILE((i) + 3)
#define INFER_DIST_RESULT_64 INFER_DIST_FOUR_TILES(0), INFER_DIST_FOUR_TILES(4)
#define INFER_DIST_RESULT_128 INFER_DIST_RESULT_64, INFER_DIST_FOUR_TILES(8), INFER_DIST_FOUR_TILES(12)
#define INFER_DIST_NAMES_64                                                                              \
  "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, %20, %21, " \
  "%22, "                                                                                                \
  "%23, %24, %25, %26, %27, %28, %29, %30, %31"
#define INFER_DIST_NAMES_128                                                                               \
  INFER_DIST_NAMES_64                                                                                      \
  ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, %48, %49, %50, %51, " \
  "%52, "                                                                                                  \
  "%53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define INFER_DIST_TYPED_PRODUCT(columns, types, adds, rest, ...)                                       \
  asm volatile("{ .reg .pred p; setp.ne.b32 p, " adds ", 0; wgmma.mma_async.sync.aligned.m64n" #columns \
               "k16.f32." types " {" INFER_DIST_NAMES_##columns "}, " rest "; }"                        \
               : INFER_DIST_RESULT_##columns                                                            \
               : __VA_ARGS__)
#define INFER_DIST_PRODUCT(columns, ...)                         \
  if constexpr (std::is_same_v<T, Bfloat16>) {                   \
    INFER_DIST_TYPED_PRODUCT(columns, "bf16.bf16", __VA_ARGS__); \
  } else {                                                       \
    INFER_DIST_TYPED_PRODUCT(columns, "f16.f16", __VA_ARGS__);   \
  }

// c[64, Columns] = a[64, 16] b[Columns, 16]^T, plus c if `adds`.
template <typename T, int Columns>
__device__ void multiply_transposed(float (*c)[4], uint64_t a, uint64_t b, bool adds) {
  static_assert(Columns == 64 || Columns == 128);
  const int flag = adds ? 1 : 0;
  if constexpr (Columns == 64) {
    INFER_DIST_PRODUCT(64, "%34", "%32, %33, p, 1, 1, 0, 0", "l"(a), "l"(b), "r"(flag))
  } else {
    INFER_DIST_PRODUCT(128, "%66", "%64, %65, p, 1, 1, 0, 0", "l"(a), "l"(b), "r"(flag))
  }
}

// c[64, Columns] += a[64, 16] b[16, Columns], with a in registers as for multiply_add.
template <typename T, int Columns>
__device__ void multiply_registers(float (*c)[4], const uint32_t (&a)[4], uint64_t b) {
  static_assert(Columns == 64 || Columns == 128);
  if constexpr (Columns == 64) {
    INFER_DIST_PRODUCT(64, "1", "{%32, %33, %34, %35}, %36, p, 1, 1, 1", "r"(a[0]), "r"(a[1]), "r"(a[2]),
                       "r"(a[3]), "l"(b))
  } else {
    INFER_DIST_PRODUCT(128, "1", "{%64, %65, %66, %67}, %68, p, 1, 1, 1", "r"(a[0]), "r"(a[1]), "r"(a[2]),
                       "r"(a[3]), "l"(b))
  }
}

#undef INFER_DIST_TILE
#undef INFER_DIST_FOUR_TILES
#undef INFER_DIST_RESULT_64
#undef INFER_DIST_RESULT_128
#undef INFER_DIST_NAMES_64
#undef INFER_DIST_NAMES_128
#undef INFER_DIST_TYPED_PRODUCT
#undef INFER_DIST_PRODUCT

}  // namespace infer_dist
