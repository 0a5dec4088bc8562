// Chooses among the GPU attention kernels (hopper/, mma/ and general/), and launches them.

#include "kernels/attention/attention_cuda.h"

#include <array>
#include <optional>

#include "kernels/attention/cudnn/backend.h"
#include "kernels/attention/general/launch.h"
#include "kernels/attention/hopper/kv_tensor_map.h"
#include "kernels/attention/tuned/binding.cuh"
#include "kernels/cuda/launch.cuh"

namespace infer_dist::kernels {
namespace {

// The instantiated tensor-core kernels. A spec takes the first row whose sizes are large enough, and the
// kernel pads its heads with zeros.
struct AttentionInstance {
  DType dtype;  // the KV cache's type
  int32_t head_size;
  int32_t value_size;
  HopperKernel (*hopper)();
  MmaKernels (*mma)();
};

constexpr AttentionInstance attention_instances[] = {
    {DType::bfloat16, 64, 64, hopper_attention<Bfloat16, 64, 64>, mma_attention<Bfloat16, 64>},
    {DType::bfloat16, 128, 128, hopper_attention<Bfloat16, 128, 128>, mma_attention<Bfloat16, 128>},
    {DType::bfloat16, 192, 128, hopper_attention<Bfloat16, 192, 128>, mma_attention<Bfloat16, 256>},
    {DType::bfloat16, 256, 256, hopper_attention<Bfloat16, 256, 256>, mma_attention<Bfloat16, 256>},
    {DType::float16, 64, 64, hopper_attention<Float16, 64, 64>, mma_attention<Float16, 64>},
    {DType::float16, 128, 128, hopper_attention<Float16, 128, 128>, mma_attention<Float16, 128>},
    {DType::float16, 192, 128, hopper_attention<Float16, 192, 128>, mma_attention<Float16, 256>},
    {DType::float16, 256, 256, hopper_attention<Float16, 256, 256>, mma_attention<Float16, 256>},
    {DType::float8_e4m3, 64, 64, hopper_attention<Float8Cache, 64, 64>, mma_attention<Float8Cache, 64>},
    {DType::float8_e4m3, 128, 128, hopper_attention<Float8Cache, 128, 128>, mma_attention<Float8Cache, 128>},
    {DType::float8_e4m3, 256, 256, hopper_attention<Float8Cache, 256, 256>, mma_attention<Float8Cache, 256>},
};

const AttentionInstance* instance_for(const AttentionSpec& spec) {
  const bool widens =
      spec.kv_dtype == DType::float8_e4m3 && spec.head_size % 16 == 0 && spec.value_size % 16 == 0;
  if (size_of(spec.query_dtype) != 2 || (spec.kv_dtype != spec.query_dtype && !widens)) return nullptr;
  for (const AttentionInstance& instance : attention_instances) {
    if (instance.dtype == spec.kv_dtype && spec.head_size <= instance.head_size &&
        spec.value_size <= instance.value_size) {
      return &instance;
    }
  }
  return nullptr;
}

template <typename Kernel>
void allow_shared_memory(const Kernel& kernel) {
  for (const auto function : std::array{kernel.function, kernel.biased_function}) {
    if (function == nullptr) continue;
    check_cuda(
        cudaFuncSetAttribute(function, cudaFuncAttributeMaxDynamicSharedMemorySize, kernel.shared_bytes),
        "reserving shared memory for attention");
  }
}

// Runs the general kernel. It is also the base of the tuned classes, which fall back to it for the cases they
// lack.
class GeneralAttention : public AttentionKernels {
 public:
  GeneralAttention(const AttentionSpec& spec, const AttentionOptions& options, const CudaContext& context)
      : spec_(spec),
        context_(context),
        tiling_{.decode_workers = 2 * context.multiprocessors,
                .prefill_rows = 32,
                .prefill_workers = 2 * context.multiprocessors,
                .order = options.fixed_order ? AttentionOrder::whole : AttentionOrder::free,
                .splits = options.splits} {}

  AttentionTiling tiling() const final { return tiling_; }

  int64_t workspace_bytes(const AttentionLayout& layout) const override {
    return Partials::bytes(layout.partial_rows(), spec_.value_size);
  }

  void run(const AttentionTensors& tensors, const AttentionLaunch& launch) override {
    run_general_attention(spec_, tiling_, tensors, launch, context_of(launch));
  }

  void append(const AppendTensors& tensors, const AttentionLaunch& launch) final {
    append_on_gpu(spec_, tensors, launch, context_of(launch));
  }

  const char* kernel_name(const AttentionTensors&) const override { return "general"; }

 protected:
  CudaContext context_of(const AttentionLaunch& launch) const {
    CudaContext context = context_;
    context.stream = static_cast<cudaStream_t>(launch.stream);
    return context;
  }

  int32_t resident_blocks(const MmaKernel& kernel) const {
    allow_shared_memory(kernel);
    int blocks = 0;
    check_cuda(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel.function, kernel.threads,
                                                             kernel.shared_bytes),
               "sizing the attention grid");
    return std::clamp(blocks, 1, 4) * context_.multiprocessors;
  }

  // NOLINTBEGIN(readability-identifier-naming)
  AttentionSpec spec_;
  CudaContext context_;
  AttentionTiling tiling_;
  // NOLINTEND(readability-identifier-naming)
};

class MmaAttention final : public GeneralAttention {
 public:
  MmaAttention(const AttentionSpec& spec, const AttentionOptions& options, const CudaContext& context,
               const MmaKernels& kernels)
      : GeneralAttention(spec, options, context), kernels_(kernels) {
    tiling_.block_keys = MmaKernels::block_keys;
    tiling_.decode_rows = MmaKernels::decode_rows;
    tiling_.decode_workers = resident_blocks(kernels.decode);
    tiling_.prefill_rows = MmaKernels::prefill_rows;
    tiling_.prefill_workers = resident_blocks(kernels.prefill);
  }

  void run(const AttentionTensors& tensors, const AttentionLaunch& launch) override {
    if (!is_tuned_case(tensors, kernels_.decode.biased_function != nullptr))
      return GeneralAttention::run(tensors, launch);
    const auto start = [&](const MmaKernel& kernel, int32_t first_worker, int32_t workers) {
      TunedArguments arguments = tuned_arguments(spec_, tiling_, tensors, launch);
      arguments.offsets += first_worker;
      launch_kernel(context_of(launch), tensors.bias.present() ? kernel.biased_function : kernel.function,
                    {dim3(workers), kernel.threads, kernel.shared_bytes}, arguments);
    };
    if (!launch.layout.capacity().decode_only && tiling_.order != AttentionOrder::whole) {
      start(kernels_.prefill, tiling_.decode_workers, tiling_.prefill_workers);
    }
    start(kernels_.decode, 0, tiling_.decode_workers);
  }

  const char* kernel_name(const AttentionTensors& tensors) const override {
    return is_tuned_case(tensors, kernels_.decode.biased_function != nullptr) ? "mma_sync" : "general";
  }

 private:
  MmaKernels kernels_;
};

class HopperAttention final : public GeneralAttention {
 public:
  HopperAttention(const AttentionSpec& spec, const AttentionOptions& options, const CudaContext& context,
                  const AttentionInstance& instance)
      : GeneralAttention(spec, options, context),
        kernel_(instance.hopper()),
        padded_size_(instance.value_size) {
    allow_shared_memory(kernel_);
    tiling_ = {.block_keys = kernel_.block_keys,
               .decode_rows = HopperKernel::decode_rows,
               .decode_workers = context.multiprocessors,
               .prefill_rows = HopperKernel::prefill_rows,
               .prefill_workers = 0,
               .order = options.fixed_order ? AttentionOrder::segments : AttentionOrder::free,
               .splits = options.splits};
    if (instance.dtype != DType::float8_e4m3 || options.fixed_order) return;
    fp8_decode_kernel_ = instance.mma().decode;
    tiling_.decode_rows = MmaKernels::decode_rows;
    tiling_.decode_workers = resident_blocks(*fp8_decode_kernel_);
    tiling_.prefill_workers = context.multiprocessors;
    tiling_.merges_prefill_tiles = true;
  }

  int64_t workspace_bytes(const AttentionLayout& layout) const override {
    const int64_t spilled_rows =
        tiling_.order == AttentionOrder::segments ? tiling_.decode_workers * tiling_.prefill_rows : 0;
    return GeneralAttention::workspace_bytes(layout) + spilled_rows * padded_size_ * size_of(DType::float32);
  }

  void run(const AttentionTensors& tensors, const AttentionLaunch& launch) override {
    if (!is_tuned_case(tensors, kernel_.biased_function != nullptr))
      return GeneralAttention::run(tensors, launch);
    TunedArguments arguments = tuned_arguments(spec_, tiling_, tensors, launch);
    if (fp8_decode_kernel_) {
      launch_kernel(
          context_of(launch), fp8_decode_kernel_->function,
          {dim3(tiling_.decode_workers), fp8_decode_kernel_->threads, fp8_decode_kernel_->shared_bytes},
          arguments);
      if (launch.layout.capacity().decode_only) return;
      arguments.offsets += tiling_.decode_workers;
    }
    const int shared_bytes = arguments.long_decodes ? kernel_.long_decode_bytes : kernel_.shared_bytes;
    launch_kernel(context_of(launch), tensors.bias.present() ? kernel_.biased_function : kernel_.function,
                  {dim3(context_.multiprocessors), kernel_.threads, shared_bytes}, arguments,
                  maps_of(tensors.cache));
  }

  const char* kernel_name(const AttentionTensors& tensors) const override {
    return is_tuned_case(tensors, kernel_.biased_function != nullptr) ? "hopper" : "general";
  }

 private:
  KvTensorMaps maps_of(const KvCache& cache) const {
    constexpr int32_t least_box = 8;  // the swizzle repeats every 8 rows
    const int32_t box_keys = spec_.page_size > 0 ? std::min(spec_.page_size, warp_size) : warp_size;
    if (box_keys < least_box || !KvTensorMapEncoder::accepts(cache.k) ||
        !KvTensorMapEncoder::accepts(cache.v))
      return {};
    return {encoder_.map(cache.k, box_keys), encoder_.map(cache.v, box_keys), box_keys};
  }

  HopperKernel kernel_;
  // With an FP8 cache, decode tiles go to the mma.sync kernel, which converts in registers. The Hopper kernel
  // converts in shared memory, which pays only when many query rows share the keys.
  std::optional<MmaKernel> fp8_decode_kernel_;
  int32_t padded_size_;
  KvTensorMapEncoder encoder_;
};

}  // namespace

std::unique_ptr<AttentionKernels> make_cuda_attention(const AttentionSpec& spec,
                                                      const AttentionOptions& options) {
  const CudaContext context = current_cuda_context();
  if (options.backend == AttentionBackend::cudnn) return make_cudnn_attention(spec, options, context);
  if (const AttentionInstance* instance = instance_for(spec)) {
    if (context.is_hopper && options.backend != AttentionBackend::mma_sync) {
      return std::make_unique<HopperAttention>(spec, options, context, *instance);
    }
    const MmaKernels kernels = instance->mma();
    if (std::max(kernels.decode.shared_bytes, kernels.prefill.shared_bytes) <= context.shared_bytes) {
      return std::make_unique<MmaAttention>(spec, options, context, kernels);
    }
  }
  return std::make_unique<GeneralAttention>(spec, options, context);
}

}  // namespace infer_dist::kernels
