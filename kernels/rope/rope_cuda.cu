// One kernel serves rotary, append_kv and their fusion: each leaves out the operands that it lacks.

#include <bit>

#include "kernels/attention/spec.h"
#include "kernels/cuda/binders.h"
#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/ptx.cuh"
#include "kernels/cuda/reduce.cuh"
#include "kernels/float8/elements.cuh"
#include "kernels/rope/rotate.cuh"

namespace infer_dist {
namespace {

constexpr int rope_vector = 4;

template <typename T>
struct RopeArguments {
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
  void* k_cache = nullptr;
  void* v_cache = nullptr;
  int64_t page_stride = 0;
  bool float8_cache = false;

  // Of the norms that Q's and K's heads may get first.
  const T* q_gains = nullptr;
  const T* k_gains = nullptr;
  op::GroupedNorm norm;
};

// The lanes that hold a head are a power of two, and all of them call this.
template <typename T>
__device__ void normalise_head(const RopeArguments<T>& arguments, const T* gains, Floats<rope_vector>& low,
                               Floats<rope_vector>& high) {
  const int32_t half = arguments.head_size / 2;
  const int32_t lanes = half / rope_vector;
  const auto low_gains = load_floats<rope_vector>(gains);
  const auto high_gains = load_floats<rope_vector>(gains + half);
  float squares = 0;
#pragma unroll
  for (int i = 0; i < rope_vector; ++i) squares += low[i] * low[i] + high[i] * high[i];
  const unsigned own_lanes = all_lanes >> (warp_size - lanes) << (threadIdx.x % warp_size & -lanes);
  for (int distance = lanes / 2; distance > 0; distance /= 2)
    squares += __shfl_xor_sync(own_lanes, squares, distance);
  const float scale = rsqrtf(squares / static_cast<float>(arguments.head_size) + arguments.norm.epsilon);
#pragma unroll
  for (int i = 0; i < rope_vector; ++i) {
    low[i] = rounded<T>(low[i] * (scale * (arguments.norm.weight_offset + low_gains[i])));
    high[i] = rounded<T>(high[i] * (scale * (arguments.norm.weight_offset + high_gains[i])));
  }
}

// A block for each token. A thread takes a vector from each half of a head; the heads are Q's, K's, then V's.
template <typename T>
__global__ void rope_append_kernel(RopeArguments<T> arguments) {
  __shared__ float2 cos_sin[largest_head_size / 2];  // cosine, sine
  const int32_t half = arguments.head_size / 2;
  if (static_cast<int32_t>(threadIdx.x) < half && arguments.frequencies != nullptr) {
    prefetch_l1(arguments.frequencies + threadIdx.x);
    if (arguments.q_gains != nullptr) {
      prefetch_l1(arguments.q_gains + 2 * threadIdx.x);
      prefetch_l1(arguments.k_gains + 2 * threadIdx.x);
    }
  }
  pdl_trigger_and_wait();
  const int32_t cache_row = arguments.kv_heads > 0 ? arguments.cache_rows[blockIdx.x] : -1;
  const bool rotates = arguments.frequencies != nullptr;
  if (rotates) {
    const int32_t position = arguments.positions[blockIdx.x];
    for (int32_t i = threadIdx.x; i < half; i += blockDim.x)
      cos_sin[i] = rope_cos_sin(position, arguments.frequencies[i]);
    __syncthreads();
  }

  const int32_t vectors = half / rope_vector;
  const int32_t rotated_heads = arguments.query_heads + arguments.kv_heads;
  const int32_t heads = cache_row < 0 ? arguments.query_heads : rotated_heads + arguments.kv_heads;
  for (int32_t work = threadIdx.x; work < heads * vectors; work += blockDim.x) {
    const int32_t head = work / vectors;
    const int32_t column = work % vectors * rope_vector;
    const T* source = nullptr;
    void* destination = arguments.rotated_q[blockIdx.x];
    int64_t offset = head * arguments.head_size;
    const bool is_float8 = arguments.float8_cache && head >= arguments.query_heads;
    if (head < arguments.query_heads) {
      source = arguments.q[blockIdx.x] + offset;
    } else {
      const bool key = head < rotated_heads;
      const int32_t kv_head = head - (key ? arguments.query_heads : rotated_heads);
      const int32_t page = cache_row / arguments.page_size;
      source = (key ? arguments.k[blockIdx.x] : arguments.v[blockIdx.x]) + kv_head * arguments.head_size;
      destination = key ? arguments.k_cache : arguments.v_cache;
      offset = page * arguments.page_stride +
               (kv_head * arguments.page_size + cache_row % arguments.page_size) * arguments.head_size;
    }
    auto low = load_floats<rope_vector>(source + column);
    auto high = load_floats<rope_vector>(source + half + column);
    if (arguments.q_gains != nullptr && head < rotated_heads)
      normalise_head(arguments,
                     (head < arguments.query_heads ? arguments.q_gains : arguments.k_gains) + column, low,
                     high);
    if (rotates && head < rotated_heads) {
#pragma unroll
      for (int i = 0; i < rope_vector; ++i) rotate_pair(low[i], high[i], cos_sin[column + i]);
    }
    store_cached<T>(destination, offset + column, is_float8, low);
    store_cached<T>(destination, offset + half + column, is_float8, high);
  }
}

// `rotary` holds Rotary's inputs and `append` AppendKv's; either may be empty. So may `norms`, of Q and of K.
Kernel bind_rotary_append(const op::AppendKv& sizes, std::span<const Operand> rotary,
                          std::span<const Operand> append, const Binding& binding, const CudaContext& context,
                          std::span<const Binding> norms = {}) {
  return with_element_type(binding.inputs[0].dtype, [&]<typename T>(T) -> Kernel {
    RopeArguments<T> arguments;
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
      arguments.k_cache = append[3].data;
      arguments.v_cache = append[4].data;
      arguments.page_stride = append[3].stride;
      arguments.float8_cache = append[3].dtype == DType::float8_e4m3;
    }
    if (!norms.empty()) {
      arguments.q = Rows<T>(norms[0].inputs[0]);
      arguments.k = Rows<T>(norms[1].inputs[0]);
      arguments.q_gains = norms[0].inputs[1].as<T>();
      arguments.k_gains = norms[1].inputs[1].as<T>();
      arguments.norm = std::get<op::GroupedNorm>(norms[0].op);
    }
    const int work = (arguments.query_heads + 2 * arguments.kv_heads) * sizes.head_size / (2 * rope_vector);
    return [=](const Launch& launch) {
      // Few tokens want the shortest chain of loads; many want many blocks in flight.
      const int threads = threads_for(work, launch.bucket.tokens <= context.multiprocessors ? 768 : 128);
      launch_kernel(context, rope_append_kernel<T>, {dim3(launch.bucket.tokens), threads}, arguments);
    };
  });
}

}  // namespace

Kernel bind_cuda(const op::Rotary& rotary, const Binding& binding, const CudaContext& context) {
  return bind_rotary_append({rotary.head_size}, binding.inputs, {}, binding, context);
}

Kernel bind_cuda(const op::AppendKv& append, const Binding& binding, const CudaContext& context) {
  return bind_rotary_append(append, {}, binding.inputs, binding, context);
}

Kernel bind_cuda(const op::RotaryAppend& fused, const Binding& binding, const CudaContext& context) {
  const std::span inputs(binding.inputs);
  return bind_rotary_append(fused.append, inputs.first(3), inputs.subspan(3), binding, context);
}

// It sums in another order than the norms' own kernel.
Kernel bind_normed_rotary(std::span<const Binding> chain, const CudaContext& context) {
  const op::AppendKv sizes = std::get<op::RotaryAppend>(chain[2].op).append;
  const bool suits = std::has_single_bit<uint32_t>(sizes.head_size) &&
                     chain[0].inputs[1].columns == sizes.head_size &&
                     chain[1].inputs[1].columns == sizes.head_size &&
                     std::get<op::GroupedNorm>(chain[0].op) == std::get<op::GroupedNorm>(chain[1].op);
  if (!suits || context.options.fixed_order) return {};
  const std::span inputs(chain[2].inputs);
  return bind_rotary_append(sizes, inputs.first(3), inputs.subspan(3), chain[2], context, chain.first(2));
}

}  // namespace infer_dist
