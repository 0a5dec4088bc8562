#include "kernels/attention/cudnn/backend.h"

#include <algorithm>
#include <vector>

#include "core/base/error.h"
#include "kernels/attention/cudnn/arrangement.h"
#include "kernels/attention/cudnn/coverage.h"
#include "kernels/attention/cudnn/fused.h"
#include "kernels/attention/cudnn/lists.h"
#include "kernels/attention/general/launch.h"

namespace infer_dist::kernels {
namespace {

// While it exists, this thread may make calls that stream capture normally forbids, such as loading a kernel.
class RelaxedCapture {
 public:
  RelaxedCapture() { check_cuda(cudaThreadExchangeStreamCaptureMode(&mode_), "relaxing a capture"); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  // The call can fail only for an invalid mode, and this mode came from CUDA.
  ~RelaxedCapture() { static_cast<void>(cudaThreadExchangeStreamCaptureMode(&mode_)); }

 private:
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

template <typename T>
T* at_head(void* data, int32_t head, const FusedStrides& strides) {
  return data == nullptr ? nullptr : static_cast<T*>(data) + head * strides.head;
}

class CudnnAttention final : public AttentionKernels {
 public:
  CudnnAttention(const AttentionSpec& spec, const CudaContext& context) : spec_(spec), context_(context) {}

  // This backend reads only the plan's sequences. The default tiling has one worker, so nothing is split.
  AttentionTiling tiling() const override { return {}; }
  int64_t workspace_bytes(const AttentionLayout&) const override {
    return cudnn_list_bytes + cudnn_scratch_bytes;
  }

  void refuse_unsupported(std::span<const AttentionSequence> sequences) const override {
    require_cudnn_covers(spec_, sequences);
  }

  void prepare(const AttentionTensors& tensors, const AttentionCapacity& capacity) override {
    compiled_passes(tensors, capacity);
  }

  void run(const AttentionTensors& tensors, const AttentionLaunch& launch) override {
    const AttentionCapacity& capacity = launch.layout.capacity();
    const CudaContext context = on_stream(launch);
    for (auto& [batch, runs] : compiled_passes(tensors, capacity)) {
      batch.work = launch.layout.view(launch.plan);
      batch.lists = place_cudnn_lists(batch, launch.workspace);
      for (int64_t first = 0; first < capacity.sequences; first += batch.entries) {
        batch.first_sequence = static_cast<int32_t>(first);
        prepare_cudnn_batch(batch, tensors, context);
        for (const HeadRun& heads : runs) attend(heads, batch, tensors, launch);
        if (batch.decoding) finish_cudnn_decoding(batch, tensors, context);
      }
    }
  }

  void append(const AppendTensors& tensors, const AttentionLaunch& launch) override {
    append_on_gpu(spec_, tensors, launch, on_stream(launch));
  }

  const char* kernel_name(const AttentionTensors& tensors) const override {
    require_cudnn_covers(spec_, tensors);
    return "cudnn";
  }

 private:
  struct Plan {
    FusedShape shape;
    CudnnGraph graph;
  };

  CudaContext on_stream(const AttentionLaunch& launch) const {
    CudaContext context = context_;
    context.stream = static_cast<cudaStream_t>(launch.stream);
    return context;
  }

  // Checks the tensors and compiles every graph, so that any refusal comes before the first launch.
  std::vector<CudnnPass> compiled_passes(const AttentionTensors& tensors, const AttentionCapacity& capacity) {
    require_cudnn_covers(spec_, tensors);
    std::vector<CudnnPass> passes = arrange_for_cudnn(spec_, capacity, tensors);
    for (const CudnnPass& pass : passes) {
      for (const HeadRun& heads : pass.runs) graph_for(heads.shape);
    }
    return passes;
  }

  CudnnGraph& graph_for(const FusedShape& shape) {
    if (const auto known = std::ranges::find(plans_, shape, &Plan::shape); known != plans_.end())
      return known->graph;
    const RelaxedCapture relaxed;
    CudnnGraph graph = describe_fused_attention(library_, shape);
    if (const std::string refusal = graph.compile(cudnn_scratch_bytes); !refusal.empty()) {
      throw InputError(
          "cuDNN {} has no {} kernel on this GPU for {} heads of {}/{} with this mask and layout: {}",
          library_.version(), shape.queries == 1 ? "decoding" : "prefill", name_of(spec_.query_dtype),
          spec_.head_size, spec_.value_size, refusal);
    }
    return plans_.emplace_back(shape, std::move(graph)).graph;
  }

  void attend(const HeadRun& heads, const CudnnBatch& batch, const AttentionTensors& tensors,
              const AttentionLaunch& launch) {
    const FusedShape& shape = heads.shape;
    const CudnnLists& lists = batch.lists;
    const int32_t head = heads.first_query_head;
    float scale = score_scale(tensors);
    float soft_cap = tensors.soft_cap;
    std::array<void*, fused::argument_count> arguments{};
    arguments[fused::q] = at_head<uint16_t>(batch.decoding ? lists.q : tensors.q.data, head, shape.q);
    arguments[fused::k] = at_head<uint16_t>(tensors.cache.k.data, heads.first_kv_head, shape.k);
    arguments[fused::v] = at_head<uint16_t>(tensors.cache.v.data, heads.first_kv_head, shape.v);
    arguments[fused::out] = at_head<uint16_t>(batch.decoding ? lists.out : tensors.out.data, head, shape.out);
    arguments[fused::lse] = at_head<float>(batch.decoding ? lists.lse : tensors.lse.data, head, shape.lse);
    arguments[fused::scale] = &scale;
    arguments[fused::soft_cap] = &soft_cap;
    arguments[fused::query_counts] = lists.query_counts;
    arguments[fused::key_counts] = lists.key_counts;
    arguments[fused::k_pages] = lists.k_pages;
    arguments[fused::v_pages] = lists.v_pages;
    arguments[fused::q_starts] = lists.q_starts;
    arguments[fused::k_starts] = lists.k_starts;
    arguments[fused::v_starts] = lists.v_starts;
    arguments[fused::out_starts] = lists.out_starts;
    arguments[fused::lse_starts] = lists.lse_starts;
    graph_for(shape).launch(arguments, static_cast<std::byte*>(launch.workspace) + cudnn_list_bytes,
                            static_cast<cudaStream_t>(launch.stream));
  }

  AttentionSpec spec_;
  CudaContext context_;
  CudnnLibrary library_;
  std::vector<Plan> plans_;  // never evicted, since a captured CUDA Graph may still launch their kernels
};

}  // namespace

std::unique_ptr<AttentionKernels> make_cudnn_attention(const AttentionSpec& spec,
                                                       const AttentionOptions& options,
                                                       const CudaContext& context) {
  require_cudnn_covers(spec, options);
  return std::make_unique<CudnnAttention>(spec, context);
}

}  // namespace infer_dist::kernels
