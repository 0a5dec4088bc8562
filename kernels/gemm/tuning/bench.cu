#include <algorithm>
#include <limits>

#include "core/program/memory.h"
#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/reduce.cuh"
#include "kernels/cuda/release.h"
#include "kernels/gemm/tuning/bench.h"
#include "kernels/sample/keyed_random.h"

namespace infer_dist::kernels {
namespace {

constexpr int bench_threads = 256;
// In a real step the weight comes from DRAM, not from L2. To time that case, launches cycle through copies of
// the weight that add up to this many bytes.
constexpr int64_t bytes_beyond_cache = int64_t{128} << 20;

// Masks for making test data: which bits of a word are random, and which are always set. All-zero data would
// give times that are too good, since the GPU then draws less power and keeps a higher clock.
struct RandomBits {
  uint64_t drawn;
  uint64_t set;
};
// These give either sign, and magnitudes from 1/8 to 2 in bfloat16, 1.5 to 2 in float16, and 2 to 30 in e4m3.
constexpr RandomBits random_halves{0x81ff81ff81ff81ff, 0x3e003e003e003e00};
constexpr RandomBits random_float8s{0x9f9f9f9f9f9f9f9f, 0x4040404040404040};
// Scales from 2^-7 to 2^-6.
constexpr RandomBits random_scales{0x007fffff007fffff, 0x3c0000003c000000};

__global__ void fill_randomly_kernel(uint64_t* words, int64_t count, RandomBits bits) {
  pdl_trigger_and_wait();
  for (int64_t i = blockIdx.x * bench_threads + threadIdx.x; i < count; i += gridDim.x * bench_threads)
    words[i] = (mix_bits(i + 1) & bits.drawn) | bits.set;
}

// Sets the first element of row r to 2^(r % 9), and its last to `last_sign` times that.
template <typename T>
__global__ void bracket_rows_kernel(GemmMatrix matrix, int32_t rows, int32_t width, float last_sign) {
  pdl_trigger_and_wait();
  const auto row = static_cast<int32_t>(blockIdx.x * bench_threads + threadIdx.x);
  if (row >= rows) return;
  const auto size = static_cast<float>(1 << row % 9);
  matrix.row<T>(row)[0] = static_cast<T>(size);
  matrix.row<T>(row)[width - 1] = static_cast<T>(last_sign * size);
}

__global__ void checksum_kernel(const uint64_t* words, int64_t count, unsigned long long* checksum) {
  pdl_trigger_and_wait();
  unsigned long long sum = 0;
  for (int64_t i = blockIdx.x * bench_threads + threadIdx.x; i < count; i += gridDim.x * bench_threads)
    sum += mix_bits(words[i] + i);
  sum = block_reduce(sum, Sum());
  if (threadIdx.x == 0) atomicAdd(checksum, sum);
}

int64_t result_bytes(const FusedGemm& gemm) {
  const DType dtype = gemm.epilogue.kind == Epilogue::Kind::float32 ? DType::float32 : gemm.dtype;
  return gemm.rows * gemm.epilogue.y.stride * size_of(dtype);
}

LaunchShape whole_gpu(const CudaContext& context) {
  return {dim3(8 * context.multiprocessors), bench_threads};
}

}  // namespace

std::unique_ptr<GemmBench> GemmBench::make(const FusedGemm& largest, int64_t workspace_bytes,
                                           const CudaContext& context) {
  std::unique_ptr<GemmBench> bench(new GemmBench(largest, context));
  const auto aligned = [](int64_t bytes) { return round_up(bytes, Memory::alignment); };
  bench->weight_bytes_ = aligned(largest.epilogue.outputs * largest.weight.stride * size_of(largest.dtype));
  bench->copies_ = ceil_div(bytes_beyond_cache, bench->weight_bytes_);
  const int64_t x = bench->copies_ * bench->weight_bytes_;
  const int64_t bias = x + aligned(largest.rows * largest.x.stride * size_of(largest.dtype));
  const int64_t vector_bytes =
      aligned(std::max(largest.rows, largest.epilogue.outputs) * int64_t{sizeof(float)});
  const int64_t scales = bias + vector_bytes;
  const int64_t y = scales + 2 * vector_bytes;
  const int64_t workspace = y + aligned(result_bytes(largest));
  const int64_t checksum = workspace + workspace_bytes;

  const cudaError_t status = cudaMalloc(&bench->memory_, checksum + sizeof(uint64_t));
  if (status == cudaErrorMemoryAllocation) {
    static_cast<void>(cudaGetLastError());  // clear the error, or a library would report it as its own
    return nullptr;
  }
  check_cuda(status, "allocating memory to time kernels");
  std::byte* memory = bench->memory_;
  bench->gemm_.x.data = memory + x;
  bench->gemm_.epilogue.y.data = memory + y;
  if (largest.epilogue.bias != nullptr) bench->gemm_.epilogue.bias = memory + bias;
  if (largest.is_scaled()) {
    bench->gemm_.scales = {reinterpret_cast<float*>(memory + scales),
                           reinterpret_cast<float*>(memory + scales + vector_bytes)};
  }
  bench->workspace_ = memory + workspace;
  bench->checksum_ = reinterpret_cast<unsigned long long*>(memory + checksum);
  check_cuda(cudaEventCreate(&bench->begun_), "creating an event");
  check_cuda(cudaEventCreate(&bench->ended_), "creating an event");
  const auto fill = [&](Range bytes, RandomBits bits) {
    launch_kernel(context, fill_randomly_kernel, whole_gpu(context),
                  reinterpret_cast<uint64_t*>(memory + bytes.begin), bytes.size() / int64_t{sizeof(uint64_t)},
                  bits);
  };
  fill({0, bias}, largest.is_scaled() ? random_float8s : random_halves);
  fill({bias, scales}, random_halves);
  fill({scales, y}, random_scales);
  // FP8 needs no magnify_rounding: the tensor cores accumulate it so coarsely that another order of summation
  // changes the result anyway.
  if (context.options.fixed_order && !largest.is_scaled()) bench->magnify_rounding();
  return bench;
}

// Makes a different order of summation visible. Sums of similar numbers seldom differ in the 16 bits that are
// stored. So each sum starts with a term of up to 2^16, which its last term cancels, and all the terms in
// between are rounded coarsely.
void GemmBench::magnify_rounding() const {
  const auto kernel =
      gemm_.dtype == DType::bfloat16 ? bracket_rows_kernel<Bfloat16> : bracket_rows_kernel<Float16>;
  const auto bracket = [&](GemmMatrix matrix, int32_t rows, float last_sign) {
    launch_kernel(context_, kernel, {dim3(ceil_div(rows, bench_threads)), bench_threads}, matrix, rows,
                  gemm_.width, last_sign);
  };
  bracket({memory_, gemm_.weight.stride}, gemm_.epilogue.outputs, -1);
  bracket(gemm_.x, gemm_.rows, 1);
}

GemmBench::~GemmBench() {
  for (cudaEvent_t event : {begun_, ended_}) {
    if (event != nullptr) release_cuda(cudaEventDestroy(event));
  }
  release_cuda(cudaFree(memory_));
}

uint64_t GemmBench::checksum_of(const Candidate& candidate) {
  cudaStream_t stream = context_.stream;
  void* results = gemm_.epilogue.y.data;
  // Clear y, so that a candidate that writes nothing does not pass with the previous one's results.
  check_cuda(cudaMemsetAsync(results, 0, result_bytes(gemm_), stream), "clearing results");
  check_cuda(cudaMemsetAsync(checksum_, 0, sizeof *checksum_, stream), "clearing a checksum");
  gemm_.weight.data = memory_;
  candidate(gemm_, workspace_);
  launch_kernel(context_, checksum_kernel, whole_gpu(context_), static_cast<const uint64_t*>(results),
                result_bytes(gemm_) / int64_t{sizeof(uint64_t)}, checksum_);
  uint64_t checksum = 0;
  check_cuda(cudaMemcpyAsync(&checksum, checksum_, sizeof checksum, cudaMemcpyDeviceToHost, stream),
             "reading a checksum");
  check_cuda(cudaStreamSynchronize(stream), "trying a linear kernel");
  return checksum;
}

float GemmBench::time_once(const Candidate& candidate, int32_t launches) {
  const auto launch = [&] {
    gemm_.weight.data = memory_ + ++next_copy_ % copies_ * weight_bytes_;
    candidate(gemm_, workspace_);
  };
  if (launches > 1) launch();  // gets the host ahead, so that the timed launches run back to back
  check_cuda(cudaEventRecord(begun_, context_.stream), "recording an event");
  for (int32_t i = 0; i < launches; ++i) launch();
  check_cuda(cudaEventRecord(ended_, context_.stream), "recording an event");
  check_cuda(cudaEventSynchronize(ended_), "timing a linear kernel");
  float milliseconds = 0;
  check_cuda(cudaEventElapsedTime(&milliseconds, begun_, ended_), "timing a linear kernel");
  return 1000 * milliseconds / static_cast<float>(launches);
}

bool GemmBench::agree(int32_t rows, const Candidate& one, const Candidate& other) {
  gemm_.rows = rows;
  return checksum_of(one) == checksum_of(other);
}

std::vector<float> GemmBench::time(int32_t rows, const std::vector<Candidate>& candidates, size_t reference) {
  gemm_.rows = rows;
  // Small GEMMs are timed in batches of about 0.1 ms.
  const int64_t multiplications = int64_t{rows} * gemm_.epilogue.outputs * gemm_.width;
  const auto launches = static_cast<int32_t>(std::clamp<int64_t>(40'000'000'000 / multiplications, 1, 4));

  const uint64_t expected = checksum_of(candidates.at(reference));
  std::vector<float> times(candidates.size(), std::numeric_limits<float>::infinity());
  std::vector<size_t> agreeing;
  for (size_t index = 0; index < candidates.size(); ++index) {
    if (index == reference || checksum_of(candidates[index]) == expected) agreeing.push_back(index);
  }
  // Time them forwards and then backwards, so that a drifting GPU clock favours none.
  for (const size_t index : agreeing) times[index] = time_once(candidates[index], launches);
  std::ranges::reverse(agreeing);
  const float hopeless = 1.15F * std::ranges::min(times);
  for (const size_t index : agreeing) {
    if (times[index] < hopeless) times[index] = (times[index] + time_once(candidates[index], launches)) / 2;
  }
  return times;
}

}  // namespace infer_dist::kernels
