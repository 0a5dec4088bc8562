// One kernel serves rotary, append_kv and their fusion: each leaves out the operands that it lacks.

#include "kernels/attention/spec.h"
#include "kernels/cuda/binders.h"
#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/launch.cuh"
#include "kernels/float8/append_cuda.h"
#include "kernels/rotary/turn.cuh"

namespace infer_dist {
namespace {

constexpr int rotary_vector = 4;

template <typename T>
struct RotaryArguments {
  int32_t head_size = 0;

  int32_t query_heads = 0;
  Rows<T> q;
  Rows<T> rotated_q;
  const int32_t* positions = nullptr;
  const float* frequencies = nullptr;

  int32_t kv_heads = 0;
  int32_t page_size = 0;
  Rows<T> k;
  Rows<T> v;
  const int32_t* cache_rows = nullptr;
  Rows<T> k_cache;
  Rows<T> v_cache;
};

// A block for each token. A thread takes a vector from each half of a head; the heads are Q's, K's, then V's.
template <typename T>
__global__ void rotary_append_kernel(RotaryArguments<T> arguments) {
  __shared__ float2 turns[largest_head_size / 2];  // cosine, sine
  await_earlier_kernels();
  const int32_t half = arguments.head_size / 2;
  const int32_t cache_row = arguments.kv_heads > 0 ? arguments.cache_rows[blockIdx.x] : -1;
  const bool rotates = arguments.frequencies != nullptr;
  if (rotates) {
    const int32_t position = arguments.positions[blockIdx.x];
    for (int32_t i = threadIdx.x; i < half; i += blockDim.x)
      turns[i] = rotary_turn(position, arguments.frequencies[i]);
    __syncthreads();
  }

  const int32_t vectors = half / rotary_vector;
  const int32_t rotated_heads = arguments.query_heads + arguments.kv_heads;
  const int32_t heads = cache_row < 0 ? arguments.query_heads : rotated_heads + arguments.kv_heads;
  for (int32_t work = threadIdx.x; work < heads * vectors; work += blockDim.x) {
    const int32_t head = work / vectors;
    const int32_t column = work % vectors * rotary_vector;
    const T* source = nullptr;
    T* destination = nullptr;
    if (head < arguments.query_heads) {
      source = arguments.q[blockIdx.x] + head * arguments.head_size;
      destination = arguments.rotated_q[blockIdx.x] + head * arguments.head_size;
    } else {
      const bool key = head < rotated_heads;
      const int32_t kv_head = head - (key ? arguments.query_heads : rotated_heads);
      const int32_t page = cache_row / arguments.page_size;
      source = (key ? arguments.k[blockIdx.x] : arguments.v[blockIdx.x]) + kv_head * arguments.head_size;
      destination = (key ? arguments.k_cache[page] : arguments.v_cache[page]) +
                    (kv_head * arguments.page_size + cache_row % arguments.page_size) * arguments.head_size;
    }
    auto low = load_floats<rotary_vector>(source + column);
    auto high = load_floats<rotary_vector>(source + half + column);
    if (rotates && head < rotated_heads) {
#pragma unroll
      for (int i = 0; i < rotary_vector; ++i) rotate_pair(low[i], high[i], turns[column + i]);
    }
    store_floats(destination + column, low);
    store_floats(destination + half + column, high);
  }
}

// `rotary` holds Rotary's inputs and `append` AppendKv's; either may be empty.
Kernel bind_rotary_append(const op::AppendKv& sizes, std::span<const Operand> rotary,
                          std::span<const Operand> append, const Binding& binding,
                          const CudaContext& context) {
  return with_element_type(binding.inputs[0].dtype, [&]<typename T>(T) -> Kernel {
    RotaryArguments<T> arguments;
    arguments.head_size = sizes.head_size;
    if (!rotary.empty()) {
      arguments.query_heads = static_cast<int32_t>(rotary[0].columns / sizes.head_size);
      arguments.q = Rows<T>(rotary[0]);
      arguments.rotated_q = Rows<T>(binding.outputs[0]);
      arguments.positions = rotary[1].as<int32_t>();
      arguments.frequencies = rotary[2].as<float>();
    }
    if (!append.empty()) {
      arguments.kv_heads = static_cast<int32_t>(append[0].columns / sizes.head_size);
      arguments.page_size = sizes.page_size;
      arguments.k = Rows<T>(append[0]);
      arguments.v = Rows<T>(append[1]);
      arguments.cache_rows = append[2].as<int32_t>();
      arguments.k_cache = Rows<T>(append[3]);
      arguments.v_cache = Rows<T>(append[4]);
    }
    const int work = (arguments.query_heads + 2 * arguments.kv_heads) * sizes.head_size / (2 * rotary_vector);
    return [=](const Launch& launch) {
      // Few tokens want the shortest chain of loads; many want many blocks in flight.
      const int threads = threads_for(work, launch.bucket.tokens <= context.multiprocessors ? 768 : 128);
      launch_kernel(context, rotary_append_kernel<T>, {dim3(launch.bucket.tokens), threads}, arguments);
    };
  });
}

}  // namespace

Kernel bind_cuda(const op::Rotary& rotary, const Binding& binding, const CudaContext& context) {
  return bind_rotary_append({rotary.head_size}, binding.inputs, {}, binding, context);
}

Kernel bind_cuda(const op::AppendKv& append, const Binding& binding, const CudaContext& context) {
  if (binding.inputs[3].dtype == DType::float8_e4m3) return bind_float8_append(append, binding, context);
  return bind_rotary_append(append, {}, binding.inputs, binding, context);
}

Kernel bind_cuda(const op::RotaryAppend& fused, const Binding& binding, const CudaContext& context) {
  const std::span inputs(binding.inputs);
  return bind_rotary_append(fused.append, inputs.first(3), inputs.subspan(3), binding, context);
}

}  // namespace infer_dist
