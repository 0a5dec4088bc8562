#include <algorithm>
#include <array>
#include <cmath>

#include "kernels/cpu/cpu_context.h"
#include "kernels/rope/rope.h"

namespace infer_dist::kernels {
namespace {

// One token's heads on their way to an output row or into the cache. They are dense in `from`, and
// `to_stride` elements apart in `to`.
struct MovingHeads {
  const float* from = nullptr;
  void* to = nullptr;
  int64_t count = 0;
  int64_t to_stride = 0;
  bool to_float8 = false;

  void put(int64_t head, int64_t column, const float* values, int64_t length) const {
    const int64_t place = head * to_stride + column;
    if (to_float8) return quantize_elements(values, 1, static_cast<uint8_t*>(to) + place, length);
    std::copy_n(values, length, static_cast<float*>(to) + place);
  }

  // Copies each head's columns from `first` on, unchanged.
  void copy(int64_t first, int64_t head_size) const {
    for (int64_t head = 0; head < count; ++head)
      put(head, first, from + head * head_size + first, head_size - first);
  }
};

MovingHeads heads_to_row(const MatrixView& x, const MatrixView& y, int64_t token, int64_t head_size) {
  return {x.row(token), y.row(token), x.columns / head_size, head_size};
}

// A padding token has a negative cache row. It gets an empty result, so nothing is written to the cache.
MovingHeads heads_to_cache(const Args<op::AppendKv>& args, const MatrixView& x, const MatrixView& cache,
                           int64_t token) {
  const int64_t cache_row = args.in.cache_rows.as<int32_t>()[token];
  if (cache_row < 0) return {};
  const int64_t page_size = args.op.page_size;
  const int64_t head_size = args.op.head_size;
  std::byte* page = cache.row<std::byte>(cache_row / page_size);
  return {x.row(token), page + cache_row % page_size * head_size * size_of(cache.dtype),
          x.columns / head_size, page_size * head_size, is_float8(cache.dtype)};
}

// The sines and cosines cost the most, so all of a token's heads share them. `Kind` is Rope or AppendKv.
template <typename Kind>
void rotate_heads(const Args<Kind>& args, int64_t token, std::initializer_list<MovingHeads> groups) {
  const MatrixView& flags = args.in.long_context;
  const MatrixView& positions = args.in.positions;
  const bool is_long = args.in.long_frequencies && flags.as<int32_t>()[token] != 0;
  const MatrixView& frequencies = is_long ? args.in.long_frequencies : args.in.frequencies;
  const int64_t head_size = args.op.head_size;
  const int64_t pairs = frequencies.columns;
  constexpr int64_t run = 64;
  std::array<float, run> cosines;
  std::array<float, run> sines;
  std::array<float, run> lows;
  std::array<float, run> highs;
  for (int64_t first = 0; first < pairs; first += run) {
    const int64_t count = std::min(run, pairs - first);
    for (int64_t i = 0; i < count; ++i) {
      const float angle =
          static_cast<float>(positions.as<int32_t>()[token]) * frequencies.as<float>()[first + i];
      cosines[i] = args.op.magnitude * std::cos(angle);
      sines[i] = args.op.magnitude * std::sin(angle);
    }
    for (const MovingHeads& heads : groups) {
      for (int64_t head = 0; head < heads.count; ++head) {
        const float* from = heads.from + head * head_size + first;
        for (int64_t i = 0; i < count; ++i) {
          const float low = from[i];
          const float high = from[pairs + i];
          lows[i] = low * cosines[i] - high * sines[i];
          highs[i] = high * cosines[i] + low * sines[i];
        }
        heads.put(head, first, lows.data(), count);
        heads.put(head, pairs + first, highs.data(), count);
      }
    }
  }
  if (2 * pairs == head_size) return;
  for (const MovingHeads& heads : groups) heads.copy(2 * pairs, head_size);
}

}  // namespace

void rope_cpu(const CpuContext& cpu, const Args<op::Rope>& args) {
  const MatrixView& x = args.in.x;
  cpu.for_rows(x.rows, x.columns, [&](int64_t token) {
    rotate_heads(args, token, {heads_to_row(x, args.out.y, token, args.op.head_size)});
  });
}

void append_kv_cpu(const CpuContext& cpu, const Args<op::AppendKv>& args) {
  const auto& in = args.in;
  const int64_t head_size = args.op.head_size;
  cpu.for_rows(in.k.rows, std::max(in.q.columns, in.k.columns), [&](int64_t token) {
    const MovingHeads keys = heads_to_cache(args, in.k, in.k_cache, token);
    if (in.q) {
      rotate_heads(args, token, {heads_to_row(in.q, args.out.q, token, head_size), keys});
    } else {
      keys.copy(0, head_size);
    }
    heads_to_cache(args, in.v, in.v_cache, token).copy(0, head_size);
  });
}

}  // namespace infer_dist::kernels
