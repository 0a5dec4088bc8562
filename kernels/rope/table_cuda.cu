#include "kernels/cuda/binders.h"
#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/launch.cuh"
#include "kernels/rope/long_context.h"
#include "kernels/rope/rotate.cuh"

namespace infer_dist {
namespace {

constexpr int table_threads = 256;
constexpr int table_vector = 4;

// A block for each token.
__global__ void rope_table_kernel(StepView step, const int32_t* positions, const float* short_set,
                                  const float* long_set, float magnitude, Rows<float> table, int32_t pairs) {
  pdl_trigger_and_wait();
  const float* frequencies = has_long_context(step, static_cast<int32_t>(blockIdx.x)) ? long_set : short_set;
  for (int32_t pair = threadIdx.x; pair < pairs; pair += blockDim.x) {
    const float2 cos_sin = rope_cos_sin(positions[blockIdx.x], frequencies[pair]);
    store_floats(table[blockIdx.x] + 2 * pair, Floats<2>{{magnitude * cos_sin.x, magnitude * cos_sin.y}});
  }
}

// Blocks are rows by runs of columns. A thread takes two vectors: those that turn together, or else
// neighbours.
template <typename T>
__global__ void rotate_by_table_kernel(Rows<T> x, Rows<float> table, Rows<T> out, int32_t heads,
                                       int32_t head_size, int32_t pairs) {
  pdl_trigger_and_wait();
  const auto work = static_cast<int32_t>((blockIdx.y * blockDim.x + threadIdx.x) * table_vector);
  const int32_t head = work / (head_size / 2);
  const int32_t pair = work % (head_size / 2);
  if (head >= heads) return;
  const bool rotates = pair < pairs;
  const int32_t first = head * head_size + (rotates ? pair : 2 * pair);
  const int32_t second = first + (rotates ? pairs : table_vector);
  auto low = load_floats<table_vector>(x[blockIdx.x] + first);
  auto high = load_floats<table_vector>(x[blockIdx.x] + second);
  if (rotates) {
    const auto entries = load_floats<2 * table_vector>(table[blockIdx.x] + 2 * pair);
#pragma unroll
    for (int i = 0; i < table_vector; ++i) rotate_pair(low[i], high[i], {entries[2 * i], entries[2 * i + 1]});
  }
  store_floats(out[blockIdx.x] + first, low);
  store_floats(out[blockIdx.x] + second, high);
}

}  // namespace

Kernel bind_cuda(const op::RotaryTable& rotary, const Binding& binding, const CudaContext& context) {
  const auto pairs = static_cast<int32_t>(binding.inputs[1].columns);
  return [=, in = binding.inputs, table = binding.outputs[0]](const Launch& launch) {
    launch_kernel(context, rope_table_kernel, {dim3(launch.rows(table)), threads_for(pairs, table_threads)},
                  launch.step, in[0].as<int32_t>(), in[1].as<float>(), in.back().as<float>(),
                  rotary.magnitude, Rows<float>(table), pairs);
  };
}

Kernel bind_cuda(const op::RotateByTable& rotate, const Binding& binding, const CudaContext& context) {
  const Operand x = binding.inputs[0];
  const Operand table = binding.inputs[1];
  const Operand out = binding.outputs[0];
  const int64_t work = x.columns / (2 * table_vector);
  const int threads = threads_for(work, table_threads);
  return with_element_type(x.dtype, [&]<typename T>(T) -> Kernel {
    return [=](const Launch& launch) {
      launch_kernel(context, rotate_by_table_kernel<T>,
                    {dim3(launch.rows(x), ceil_div(work, threads)), threads}, Rows<T>(x), Rows<float>(table),
                    Rows<T>(out), static_cast<int32_t>(x.columns / rotate.head_size), rotate.head_size,
                    static_cast<int32_t>(table.columns / 2));
    };
  });
}

}  // namespace infer_dist
