// Rounding to e4m3: of a product's x, with scales, and of keys and values, without.

#include <cuda_fp8.h>

#include "core/float_formats.h"
#include "kernels/cuda/binders.h"
#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/reduce.cuh"
#include "kernels/float8/append_cuda.h"

namespace infer_dist {
namespace {

constexpr int float8_vector = 8;
using Float8Vector = Floats<float8_vector>;

__device__ void store_float8(uint8_t* destination, const Float8Vector& values, float scale) {
  Packed<__nv_fp8x2_storage_t, float8_vector / 2> pairs;
#pragma unroll
  for (int i = 0; i < float8_vector; i += 2)
    pairs.values[i / 2] =
        __nv_cvt_float2_to_fp8x2({values[i] / scale, values[i + 1] / scale}, __NV_SATFINITE, __NV_E4M3);
  *reinterpret_cast<decltype(pairs)*>(destination) = pairs;
}

__device__ uint32_t largest_bits_of(const Float8Vector& values) {
  uint32_t largest = 0;
#pragma unroll
  for (int i = 0; i < float8_vector; ++i) largest = max(largest, magnitude_bits(values[i]));
  return largest;
}

template <typename T>
struct QuantizeArguments {
  Rows<T> x;
  Rows<uint8_t> elements;
  Rows<float> scales;
  int32_t columns;  // of x
  int32_t first_column;
  int32_t width;

  // For a column of the output.
  __device__ Float8Vector load(int32_t column) const {
    const int32_t own = column - first_column;
    return own >= 0 && own < columns ? load_floats<float8_vector>(x[blockIdx.x] + own) : Float8Vector{};
  }
};

// Each of these two has a block for each row.
template <typename T>
__global__ void quantize_rows_kernel(QuantizeArguments<T> arguments) {
  await_earlier_kernels();
  const auto first = static_cast<int32_t>(threadIdx.x * float8_vector);
  const auto stride = static_cast<int32_t>(blockDim.x * float8_vector);
  uint32_t largest = 0;
  for (int32_t column = first; column < arguments.width; column += stride)
    largest = max(largest, largest_bits_of(arguments.load(column)));
  const float scale = float8_scale(reduce_block(largest, Largest()));
  if (threadIdx.x == 0) *arguments.scales[blockIdx.x] = scale;
  for (int32_t column = first; column < arguments.width; column += stride)
    store_float8(arguments.elements[blockIdx.x] + column, arguments.load(column), scale);
}

template <typename T>
__global__ void quantize_blocks_kernel(QuantizeArguments<T> arguments) {
  constexpr int lanes = published_scale_block / float8_vector;
  await_earlier_kernels();
  // All lanes take part in every turn, for the sake of the reduction.
  for (int32_t first = 0; first < arguments.width;
       first += static_cast<int32_t>(blockDim.x * float8_vector)) {
    const int32_t column = first + static_cast<int32_t>(threadIdx.x * float8_vector);
    const Float8Vector values = arguments.load(column);
    const float scale = float8_scale(reduce_lanes<lanes>(largest_bits_of(values), Largest()));
    if (column >= arguments.width) continue;
    if (threadIdx.x % lanes == 0) arguments.scales[blockIdx.x][column / published_scale_block] = scale;
    store_float8(arguments.elements[blockIdx.x] + column, values, scale);
  }
}

template <typename T>
struct Float8Append {
  op::AppendKv sizes;
  int32_t columns;
  const int32_t* cache_rows;
  Rows<T> k;
  Rows<T> v;
  Rows<uint8_t> k_cache;
  Rows<uint8_t> v_cache;
};

// A block for each token.
template <typename T>
__global__ void append_float8_kernel(Float8Append<T> append) {
  await_earlier_kernels();
  const int32_t cache_row = append.cache_rows[blockIdx.x];
  if (cache_row < 0) return;
  const int32_t head_size = append.sizes.head_size;
  const int32_t page_size = append.sizes.page_size;
  for (auto column = static_cast<int32_t>(threadIdx.x * float8_vector); column < append.columns;
       column += static_cast<int32_t>(blockDim.x * float8_vector)) {
    const int32_t place =
        (column / head_size * page_size + cache_row % page_size) * head_size + column % head_size;
    store_float8(append.k_cache[cache_row / page_size] + place,
                 load_floats<float8_vector>(append.k[blockIdx.x] + column), 1);
    store_float8(append.v_cache[cache_row / page_size] + place,
                 load_floats<float8_vector>(append.v[blockIdx.x] + column), 1);
  }
}

}  // namespace

Kernel bind_cuda(const op::Quantize& layout, const Binding& binding, const CudaContext& context) {
  const Operand x = binding.inputs[0];
  return with_element_type(x.dtype, [&]<typename T>(T) -> Kernel {
    const QuantizeArguments<T> arguments{Rows<T>(x),
                                         Rows<uint8_t>(binding.outputs[0]),
                                         Rows<float>(binding.outputs[1]),
                                         static_cast<int32_t>(x.columns),
                                         static_cast<int32_t>(layout.first_column),
                                         static_cast<int32_t>(layout.width)};
    return [=](const Launch& launch) {
      const int64_t rows = launch.rows(x);
      const int threads =
          threads_for(layout.width / float8_vector, rows <= context.multiprocessors ? 1024 : 256);
      launch_kernel(context, layout.blocks() == 1 ? quantize_rows_kernel<T> : quantize_blocks_kernel<T>,
                    {dim3(rows), threads}, arguments);
    };
  });
}

Kernel bind_float8_append(const op::AppendKv& sizes, const Binding& binding, const CudaContext& context) {
  const std::vector<Operand>& in = binding.inputs;
  return with_element_type(in[0].dtype, [&]<typename T>(T) -> Kernel {
    const Float8Append<T> append{sizes,
                                 static_cast<int32_t>(in[0].columns),
                                 in[2].as<int32_t>(),
                                 Rows<T>(in[0]),
                                 Rows<T>(in[1]),
                                 Rows<uint8_t>(in[3]),
                                 Rows<uint8_t>(in[4])};
    return [=](const Launch& launch) {
      launch_kernel(context, append_float8_kernel<T>,
                    {dim3(launch.bucket.tokens), threads_for(append.columns / float8_vector, 256)}, append);
    };
  });
}

}  // namespace infer_dist
