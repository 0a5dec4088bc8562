// One kernel does QK-norm, RoPE and the KV append. Each op leaves out the operands that it does not have.

#include "kernels/attention/spec.h"
#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/ptx.cuh"
#include "kernels/cuda/reduce.cuh"
#include "kernels/float8/elements.cuh"
#include "kernels/rope/rope.h"
#include "kernels/rope/rotate.cuh"

namespace infer_dist::kernels {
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
  const float* long_frequencies = nullptr;  // optional, with `long_context`
  const int32_t* long_context = nullptr;
  int32_t pairs = 0;  // the rotated pairs in each head; half the head size if there is no RoPE
  float magnitude = 1;

  int32_t kv_heads = 0;
  int32_t page_size = 0;
  Rows<T> k;
  Rows<T> v;
  const int32_t* cache_rows = nullptr;
  void* k_cache = nullptr;
  void* v_cache = nullptr;
  int64_t page_stride = 0;
  bool float8_cache = false;

  // For QK-norm, which needs whole heads to be rotated.
  const T* q_gains = nullptr;
  const T* k_gains = nullptr;
  op::Norm norm;
};

// RMSNorm of one head. The head is spread over neighbouring lanes, whose number must be a power of two, and
// all of them must call this.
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

// One block for each token, which goes through the heads of Q, K and V in turn. A thread takes two vectors of
// a head: those that are rotated together, or two neighbours in the part that is not rotated.
template <typename T>
__global__ void rope_append_kernel(RopeArguments<T> arguments) {
  __shared__ float2 cos_sin[largest_head_size / 2];
  const int32_t half = arguments.head_size / 2;
  const int32_t pairs = arguments.pairs;
  if (static_cast<int32_t>(threadIdx.x) < pairs && arguments.frequencies != nullptr) {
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
    const bool is_long = arguments.long_frequencies != nullptr && arguments.long_context[blockIdx.x] != 0;
    const float* frequencies = is_long ? arguments.long_frequencies : arguments.frequencies;
    for (int32_t i = threadIdx.x; i < pairs; i += blockDim.x) {
      const float2 unit = rope_cos_sin(position, frequencies[i]);
      cos_sin[i] = {arguments.magnitude * unit.x, arguments.magnitude * unit.y};
    }
    __syncthreads();
  }

  const int32_t vectors = half / rope_vector;
  const int32_t rotated_heads = arguments.query_heads + arguments.kv_heads;
  const int32_t heads = cache_row < 0 ? arguments.query_heads : rotated_heads + arguments.kv_heads;
  for (int32_t work = threadIdx.x; work < heads * vectors; work += blockDim.x) {
    const int32_t head = work / vectors;
    const int32_t pair = work % vectors * rope_vector;
    const int32_t column = pair < pairs ? pair : 2 * pair;
    const int32_t partner = column + (pair < pairs ? pairs : rope_vector);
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
    auto high = load_floats<rope_vector>(source + partner);
    if (arguments.q_gains != nullptr && head < rotated_heads)
      normalise_head(arguments,
                     (head < arguments.query_heads ? arguments.q_gains : arguments.k_gains) + column, low,
                     high);
    if (rotates && head < rotated_heads && pair < pairs) {
#pragma unroll
      for (int i = 0; i < rope_vector; ++i) rotate_pair(low[i], high[i], cos_sin[column + i]);
    }
    store_cached<T>(destination, offset + column, is_float8, low);
    store_cached<T>(destination, offset + partner, is_float8, high);
  }
}

// `Kind` is Rope or AppendKv.
template <typename T, typename Kind>
RopeArguments<T> rope_arguments(const Args<Kind>& args, const MatrixView& q, const MatrixView& rotated_q) {
  const MatrixView& frequencies = args.in.frequencies;
  RopeArguments<T> arguments;
  arguments.head_size = args.op.head_size;
  arguments.query_heads = static_cast<int32_t>(q.columns / args.op.head_size);
  arguments.q = Rows<T>(q);
  arguments.rotated_q = Rows<T>(rotated_q);
  arguments.positions = static_cast<const int32_t*>(args.in.positions.data);
  arguments.frequencies = static_cast<const float*>(frequencies.data);
  arguments.long_frequencies = static_cast<const float*>(args.in.long_frequencies.data);
  arguments.long_context = static_cast<const int32_t*>(args.in.long_context.data);
  arguments.pairs = frequencies ? static_cast<int32_t>(frequencies.columns) : args.op.head_size / 2;
  arguments.magnitude = args.op.magnitude;
  return arguments;
}

template <typename T>
RopeArguments<T> append_arguments(const Args<op::AppendKv>& args) {
  const auto& in = args.in;
  RopeArguments<T> arguments = rope_arguments<T>(args, in.q, args.out.q);
  arguments.kv_heads = static_cast<int32_t>(in.k.columns / args.op.head_size);
  arguments.page_size = args.op.page_size;
  arguments.k = Rows<T>(in.k);
  arguments.v = Rows<T>(in.v);
  arguments.cache_rows = in.cache_rows.as<int32_t>();
  arguments.k_cache = in.k_cache.data;
  arguments.v_cache = in.v_cache.data;
  arguments.page_stride = in.k_cache.stride;
  arguments.float8_cache = is_float8(in.k_cache.dtype);
  return arguments;
}

template <typename T>
void launch_rope_append(const CudaContext& context, const RopeArguments<T>& arguments, int64_t tokens) {
  const int work = (arguments.query_heads + 2 * arguments.kv_heads) * arguments.head_size / (2 * rope_vector);
  // With few tokens, latency matters, so each token gets many threads. With many tokens, smaller blocks give
  // more occupancy.
  const int threads = threads_for(work, tokens <= context.multiprocessors ? 768 : 128);
  launch_kernel(context, rope_append_kernel<T>, {dim3(tokens), threads}, arguments);
}

}  // namespace

void rope_cuda(const CudaContext& context, const Args<op::Rope>& args) {
  with_element_type(args.in.x.dtype, [&]<typename T>(T) {
    launch_rope_append(context, rope_arguments<T>(args, args.in.x, args.out.y), args.in.x.rows);
  });
}

void append_kv_cuda(const CudaContext& context, const Args<op::AppendKv>& args) {
  with_element_type(args.in.k.dtype, [&]<typename T>(T) {
    launch_rope_append(context, append_arguments<T>(args), args.in.k.rows);
  });
}

void qk_norm_rope_append_cuda(const CudaContext& context, const Args<op::Norm>& q_norm,
                              const Args<op::Norm>& k_norm, const Args<op::AppendKv>& append) {
  with_element_type(append.in.k.dtype, [&]<typename T>(T) {
    RopeArguments<T> arguments = append_arguments<T>(append);
    arguments.q = Rows<T>(q_norm.in.x);
    arguments.k = Rows<T>(k_norm.in.x);
    arguments.q_gains = q_norm.in.weight.as<T>();
    arguments.k_gains = k_norm.in.weight.as<T>();
    arguments.norm = q_norm.op;
    launch_rope_append(context, arguments, append.in.k.rows);
  });
}

}  // namespace infer_dist::kernels
