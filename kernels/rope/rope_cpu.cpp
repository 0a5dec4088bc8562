#include "kernels/rope/rope_cpu.h"

#include <array>
#include <cmath>

namespace infer_dist {
namespace {

// One token's heads: dense where they come from, `to_stride` apart where they go.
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
};

MovingHeads heads_to_row(const Operand& x, const Operand& output, int64_t token, int64_t head_size) {
  return {row_of(x, token), row_of(output, token), x.columns / head_size, head_size};
}

// None for a padding token.
MovingHeads heads_to_cache(const op::AppendKv& op, const Operand& x, const Operand& cache, int64_t token,
                           int64_t cache_row) {
  if (cache_row < 0) return {};
  const int64_t place = cache_row / op.page_size * cache.stride + cache_row % op.page_size * op.head_size;
  return {row_of(x, token), cache.as<std::byte>() + place * size_of(cache.dtype), x.columns / op.head_size,
          int64_t{op.page_size} * op.head_size, cache.dtype == DType::float8_e4m3};
}

void copy_heads(const MovingHeads& heads, int64_t head_size) {
  for (int64_t head = 0; head < heads.count; ++head)
    heads.put(head, 0, heads.from + head * head_size, head_size);
}

// The sines and cosines cost the most, so all of a token's heads share them.
void rotate_heads(std::initializer_list<MovingHeads> groups, int64_t head_size, int32_t position,
                  const float* frequencies) {
  constexpr int64_t run = 64;
  const int64_t half = head_size / 2;
  std::array<float, run> cosines;
  std::array<float, run> sines;
  std::array<float, run> lows;
  std::array<float, run> highs;
  for (int64_t first = 0; first < half; first += run) {
    const int64_t count = std::min(run, half - first);
    for (int64_t i = 0; i < count; ++i) {
      const float angle = static_cast<float>(position) * frequencies[first + i];
      cosines[i] = std::cos(angle);
      sines[i] = std::sin(angle);
    }
    for (const MovingHeads& heads : groups) {
      for (int64_t head = 0; head < heads.count; ++head) {
        const float* from = heads.from + head * head_size + first;
        for (int64_t i = 0; i < count; ++i) {
          const float low = from[i];
          const float high = from[half + i];
          lows[i] = low * cosines[i] - high * sines[i];
          highs[i] = high * cosines[i] + low * sines[i];
        }
        heads.put(head, first, lows.data(), count);
        heads.put(head, half + first, highs.data(), count);
      }
    }
  }
}

}  // namespace

Kernel bind_cpu(const op::Rotary& op, const Binding& binding, const CpuContext& cpu) {
  return [=, x = binding.inputs[0], positions = binding.inputs[1].as<int32_t>(),
          frequencies = binding.inputs[2].as<float>(), output = binding.outputs[0]](const Launch& launch) {
    cpu.for_rows(launch.rows(x), x.columns, [&](int64_t token) {
      rotate_heads({heads_to_row(x, output, token, op.head_size)}, op.head_size, positions[token],
                   frequencies);
    });
  };
}

Kernel bind_cpu(const op::AppendKv& op, const Binding& binding, const CpuContext& cpu) {
  return [=, k = binding.inputs[0], v = binding.inputs[1], cache_rows = binding.inputs[2].as<int32_t>(),
          k_cache = binding.inputs[3], v_cache = binding.inputs[4]](const Launch& launch) {
    cpu.for_rows(launch.rows(k), k.columns, [&](int64_t token) {
      copy_heads(heads_to_cache(op, k, k_cache, token, cache_rows[token]), op.head_size);
      copy_heads(heads_to_cache(op, v, v_cache, token, cache_rows[token]), op.head_size);
    });
  };
}

Kernel bind_cpu(const op::RotaryAppend& op, const Binding& binding, const CpuContext& cpu) {
  return [cpu, append = op.append, q = binding.inputs[0], positions = binding.inputs[1].as<int32_t>(),
          frequencies = binding.inputs[2].as<float>(), k = binding.inputs[3], v = binding.inputs[4],
          cache_rows = binding.inputs[5].as<int32_t>(), k_cache = binding.inputs[6],
          v_cache = binding.inputs[7], output = binding.outputs[0]](const Launch& launch) {
    cpu.for_rows(launch.rows(q), q.columns, [&](int64_t token) {
      rotate_heads({heads_to_row(q, output, token, append.head_size),
                    heads_to_cache(append, k, k_cache, token, cache_rows[token])},
                   append.head_size, positions[token], frequencies);
      copy_heads(heads_to_cache(append, v, v_cache, token, cache_rows[token]), append.head_size);
    });
  };
}

}  // namespace infer_dist
