// Dynamic quantisation of a GEMM's input to e4m3. Both kernels have one block for each row.

#include "core/ir/quant_scheme.h"
#include "kernels/cuda/reduce.cuh"
#include "kernels/elementwise/activate.cuh"
#include "kernels/float8/elements.cuh"
#include "kernels/float8/float8.h"

namespace infer_dist::kernels {
namespace {

constexpr int float8_vector = 8;
constexpr int quantizing_threads = 512;
// The vectors that a thread keeps in registers. The rest of a longer row is read twice.
constexpr int held_vectors = 4;

template <typename T>
struct QuantizeArguments {
  using Vector = Packed<T, float8_vector>;

  Rows<T> x;
  Rows<uint8_t> elements;
  Rows<float> scales;
  int32_t columns;  // of x
  int32_t first_column;
  int32_t width;

  // For the kernel that applies an activation first.
  ActivationFunction function{};
  Rows<T> factors{};  // the up projection of a gated activation, or absent

  // `column` is a column of the padded output, in which x starts at `first_column`. The padding reads as
  // zeros.
  __device__ Vector load(const Rows<T>& matrix, int32_t column) const {
    const int32_t own = column - first_column;
    return own >= 0 && own < columns ? *reinterpret_cast<const Vector*>(matrix[blockIdx.x] + own) : Vector{};
  }

  template <bool Activates>
  __device__ Vector values_at(int32_t column) const {
    Vector values = load(x, column);
    if constexpr (Activates) {
      const bool is_gated = factors.data != nullptr;
      const Vector others = is_gated ? load(factors, column) : Vector{};
#pragma unroll
      for (int i = 0; i < float8_vector; ++i) {
        values.values[i] = static_cast<T>(activate(function, static_cast<float>(values.values[i])) *
                                          (is_gated ? static_cast<float>(others.values[i]) : 1));
      }
    }
    return values;
  }
};

// Quantises with one scale for the whole row.
template <typename T, bool Activates>
__global__ void __launch_bounds__(quantizing_threads) quantize_rows_kernel(QuantizeArguments<T> arguments) {
  pdl_trigger_and_wait();
  const auto first = static_cast<int32_t>(threadIdx.x * float8_vector);
  const auto stride = static_cast<int32_t>(blockDim.x * float8_vector);
  const auto values_at = [&](int32_t column) { return arguments.template values_at<Activates>(column); };
  Packed<T, float8_vector> held[held_vectors];
#pragma unroll
  for (int i = 0; i < held_vectors; ++i) held[i] = values_at(first + i * stride);
  uint32_t largest = 0;
#pragma unroll
  for (const auto& values : held) largest = max(largest, largest_bits_of(values));
  for (int32_t column = first + held_vectors * stride; column < arguments.width; column += stride)
    largest = max(largest, largest_bits_of(values_at(column)));

  const Float8Divisor divisor(block_reduce(largest, Maximum()));
  if (threadIdx.x == 0) *arguments.scales[blockIdx.x] = divisor.scale();
  uint8_t* elements = arguments.elements[blockIdx.x];
#pragma unroll
  for (int i = 0; i < held_vectors; ++i) {
    if (first + i * stride < arguments.width) divisor.store(elements + first + i * stride, held[i]);
  }
  for (int32_t column = first + held_vectors * stride; column < arguments.width; column += stride)
    divisor.store(elements + column, values_at(column));
}

// Quantises with a scale for every 128 columns. A half warp finds each group's maximum.
template <typename T>
__global__ void __launch_bounds__(quantizing_threads) quantize_blocks_kernel(QuantizeArguments<T> arguments) {
  constexpr int lanes = fp8_block_size / float8_vector;
  pdl_trigger_and_wait();
  // All lanes run every iteration, even past the row's end, because the reduction needs them.
  for (int32_t first = 0; first < arguments.width;
       first += static_cast<int32_t>(blockDim.x * float8_vector)) {
    const int32_t column = first + static_cast<int32_t>(threadIdx.x * float8_vector);
    const auto values = arguments.load(arguments.x, column);
    const Float8Divisor divisor(warp_reduce<lanes>(largest_bits_of(values), Maximum()));
    if (column >= arguments.width) continue;
    if (threadIdx.x % lanes == 0) arguments.scales[blockIdx.x][column / fp8_block_size] = divisor.scale();
    divisor.store(arguments.elements[blockIdx.x] + column, values);
  }
}

// `activation` may be null.
void launch_quantize(const CudaContext& context, const Args<op::Quantize>& quantize,
                     const Args<op::Activation>* activation) {
  const op::Quantize& layout = quantize.op;
  const MatrixView& x = activation != nullptr ? activation->in.x : quantize.in.x;
  // With few rows, latency matters, so each row gets many threads. With many rows, smaller blocks give more
  // occupancy.
  const int64_t vectors_each = x.rows <= context.multiprocessors ? 1 : held_vectors;
  const int threads = threads_for(ceil_div(layout.width, float8_vector * vectors_each), quantizing_threads);
  with_element_type(x.dtype, [&]<typename T>(T) {
    QuantizeArguments<T> arguments{Rows<T>(x),
                                   Rows<uint8_t>(quantize.out.elements),
                                   Rows<float>(quantize.out.scales),
                                   static_cast<int32_t>(x.columns),
                                   static_cast<int32_t>(layout.first_column),
                                   static_cast<int32_t>(layout.width)};
    auto kernel = layout.groups() == 1 ? quantize_rows_kernel<T, false> : quantize_blocks_kernel<T>;
    if (activation != nullptr) {
      arguments.function = activation->op.function;
      arguments.factors = Rows<T>(activation->in.up);
      kernel = quantize_rows_kernel<T, true>;
    }
    launch_kernel(context, kernel, {dim3(x.rows), threads}, arguments);
  });
}

}  // namespace

void quantize_cuda(const CudaContext& context, const Args<op::Quantize>& args) {
  launch_quantize(context, args, nullptr);
}

void activation_quantize_cuda(const CudaContext& context, const Args<op::Activation>& activation,
                              const Args<op::Quantize>& quantize) {
  launch_quantize(context, quantize, &activation);
}

}  // namespace infer_dist::kernels
