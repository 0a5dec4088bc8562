#include "kernels/rotary/rotary_cpu.h"

#include <array>
#include <cmath>

namespace infer_dist {
namespace {

// One token's heads: dense where they come from, `to_stride` apart where they go.
struct MovingHeads {
  const float* from = nullptr;
  float* to = nullptr;
  int64_t count = 0;
  int64_t to_stride = 0;
};

MovingHeads heads_to_row(const Operand& x, const Operand& output, int64_t token, int64_t head_size) {
  return {row_of(x, token), row_of(output, token), x.columns / head_size, head_size};
}

// None for a padding token.
MovingHeads heads_to_cache(const op::AppendKv& op, const Operand& x, const Operand& cache, int64_t token,
                           int64_t cache_row) {
  if (cache_row < 0) return {};
  return {row_of(x, token), row_of(cache, cache_row / op.page_size) + cache_row % op.page_size * op.head_size,
          x.columns / op.head_size, int64_t{op.page_size} * op.head_size};
}

void append_float8(const op::AppendKv& op, const Operand& x, const Operand& cache, int64_t token,
                   int64_t cache_row) {
  if (cache_row < 0) return;
  uint8_t* slot = row_of<uint8_t>(cache, cache_row / op.page_size) + cache_row % op.page_size * op.head_size;
  for (int64_t column = 0; column < x.columns; column += op.head_size)
    quantize_elements(row_of(x, token) + column, 1, slot + column * op.page_size, op.head_size);
}

void copy_heads(const MovingHeads& heads, int64_t head_size) {
  for (int64_t head = 0; head < heads.count; ++head) {
    std::copy_n(heads.from + head * head_size, head_size, heads.to + head * heads.to_stride);
  }
}

// The sines and cosines cost the most, so all of a token's heads share them.
void turn_heads(std::initializer_list<MovingHeads> groups, int64_t head_size, int32_t position,
                const float* frequencies) {
  constexpr int64_t run = 64;
  const int64_t half = head_size / 2;
  std::array<float, run> cosines;
  std::array<float, run> sines;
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
        float* to = heads.to + head * heads.to_stride + first;
        for (int64_t i = 0; i < count; ++i) {
          const float low = from[i];
          const float high = from[half + i];
          to[i] = low * cosines[i] - high * sines[i];
          to[half + i] = high * cosines[i] + low * sines[i];
        }
      }
    }
  }
}

}  // namespace

Kernel bind_cpu(const op::Rotary& op, const Binding& binding, const CpuContext& cpu) {
  return [=, x = binding.inputs[0], positions = binding.inputs[1].as<int32_t>(),
          frequencies = binding.inputs[2].as<float>(), output = binding.outputs[0]](const Launch& launch) {
    cpu.for_rows(launch.rows(x), x.columns, [&](int64_t token) {
      turn_heads({heads_to_row(x, output, token, op.head_size)}, op.head_size, positions[token], frequencies);
    });
  };
}

Kernel bind_cpu(const op::AppendKv& op, const Binding& binding, const CpuContext& cpu) {
  return [=, k = binding.inputs[0], v = binding.inputs[1], cache_rows = binding.inputs[2].as<int32_t>(),
          k_cache = binding.inputs[3], v_cache = binding.inputs[4]](const Launch& launch) {
    cpu.for_rows(launch.rows(k), k.columns, [&](int64_t token) {
      if (k_cache.dtype == DType::float8_e4m3) {
        append_float8(op, k, k_cache, token, cache_rows[token]);
        append_float8(op, v, v_cache, token, cache_rows[token]);
        return;
      }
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
      turn_heads({heads_to_row(q, output, token, append.head_size),
                  heads_to_cache(append, k, k_cache, token, cache_rows[token])},
                 append.head_size, positions[token], frequencies);
      copy_heads(heads_to_cache(append, v, v_cache, token, cache_rows[token]), append.head_size);
    });
  };
}

}  // namespace infer_dist
