#include "kernels/backends/cuda_backend.h"

#include "core/base/error.h"
#include "core/base/format.h"
#include "core/ops/attention.h"
#include "core/ops/linear.h"
#include "core/program/collective_kernels.h"
#include "kernels/attention/attention_cuda.h"
#include "kernels/attention/decoder_op.h"
#include "kernels/backends/cuda_fusion.h"
#include "kernels/backends/cuda_kernels.h"
#include "kernels/backends/cuda_target.h"
#include "kernels/cuda/clock.h"
#include "kernels/cuda/release.h"
#include "kernels/gemm/linear_cuda.h"
#include "kernels/tensor/cuda/binder.h"

namespace infer_dist::kernels {
namespace {

class CudaEvent final : public Event {
 public:
  explicit CudaEvent(cudaStream_t stream) : stream_(stream) {
    check_cuda(cudaEventCreateWithFlags(&event_, cudaEventDisableTiming), "creating an event");
  }
  CudaEvent(const CudaEvent&) = delete;
  CudaEvent& operator=(const CudaEvent&) = delete;
  ~CudaEvent() override { release_cuda(cudaEventDestroy(event_)); }

  void record() override { check_cuda(cudaEventRecord(event_, stream_), "recording an event"); }
  void wait() override { check_cuda(cudaEventSynchronize(event_), "running a step"); }

 private:
  cudaStream_t stream_;
  cudaEvent_t event_ = nullptr;
};

CudaContext open_device(int ordinal, const KernelOptions& options) {
  check_cuda(cudaSetDevice(ordinal), "opening the GPU");
  CudaContext context = current_cuda_context();
  context.options = options;
  check_cuda(cudaStreamCreateWithFlags(&context.stream, cudaStreamNonBlocking), "creating a stream");
  return context;
}

class CudaStreamBackend final : public CudaBackend {
 public:
  CudaStreamBackend(int ordinal, const KernelOptions& options,
                    const std::optional<std::filesystem::path>& tuning_folder)
      : ordinal_(ordinal),
        context_(open_device(ordinal, options)),
        linears_(context_, tuning_folder),
        tensors_(context_, linears_, *this) {}
  CudaStreamBackend(const CudaStreamBackend&) = delete;
  CudaStreamBackend& operator=(const CudaStreamBackend&) = delete;
  ~CudaStreamBackend() override { release_cuda(cudaStreamDestroy(context_.stream)); }

  Buffer allocate(int64_t bytes) override {
    make_current();
    void* memory = nullptr;
    const cudaError_t status = cudaMalloc(&memory, bytes);
    if (status == cudaErrorMemoryAllocation) {
      static_cast<void>(cudaGetLastError());  // clear the error, since the caller may free memory and go on
      throw InputError("the GPU is out of memory: {} are needed, and {} are free", format_bytes(bytes),
                       format_bytes(free_bytes()));
    }
    check_cuda(status, "allocating memory");
    return {static_cast<std::byte*>(memory), [](std::byte* data) { release_cuda(cudaFree(data)); }};
  }

  Buffer allocate_staging(int64_t bytes) override {
    make_current();
    void* memory = nullptr;
    check_cuda(cudaMallocHost(&memory, bytes), "allocating pinned host memory");
    return {static_cast<std::byte*>(memory), [](std::byte* data) { release_cuda(cudaFreeHost(data)); }};
  }

  void write(void* device, const void* host, int64_t bytes) override { copy_now(device, host, bytes); }
  void read(void* host, const void* device, int64_t bytes) override { copy_now(host, device, bytes); }

  bool prefers_buckets() const override { return true; }

  AttentionTiling attention_tiling(const AttentionShape& shape, DType dtype) const override {
    return attention_kernels(shape, dtype)->tiling();
  }

  std::span<const Fusion> fusions() const override { return cuda_fusions(); }
  std::vector<Range> fusion_groups(const Graph& graph, std::span<const NodeId> order) const override {
    return find_cuda_fusion_groups(graph, order);
  }

  int64_t workspace_bytes(const Op& op, const std::vector<TensorType>& inputs) const override {
    if (CudaTensorOps::has_kernel(op)) return CudaTensorOps::workspace_bytes(op, inputs);
    require_cuda_support(op, inputs);
    if (!op.is<op::Attention>())
      return op.is<op::Linear>() ? cuda_linear_workspace : cuda_workspace(op, inputs, context_);
    const AttentionShape& shape = op.as<op::Attention>().shape;
    const DType dtype = inputs[0].dtype;
    return attention_workspace(attention_spec(shape, dtype), *attention_kernels(shape, dtype));
  }

  std::vector<BoundKernel> bind(std::span<const Binding> group, const BindContext& context) override {
    if (CudaTensorOps::has_kernel(group[0].op)) return {{{0, 1}, tensors_.bind(group[0], context)}};
    return bind_cuda_choices(group, context.buckets, linears_.fusion_settings(group, context.buckets),
                             [&](const KernelChoice& choice) { return bind_choice(group, choice, context); });
  }

  void upload(void* device, const void* host, int64_t bytes) override {
    check_cuda(cudaMemcpyAsync(device, host, bytes, cudaMemcpyHostToDevice, context_.stream),
               "uploading a step");
  }

  void download(void* host, const void* device, int64_t bytes) override {
    check_cuda(cudaMemcpyAsync(host, device, bytes, cudaMemcpyDeviceToHost, context_.stream),
               "downloading results");
  }

  std::unique_ptr<Event> make_event() override { return std::make_unique<CudaEvent>(context_.stream); }

  std::function<void()> capture(std::function<void()> work) override {
    // The capture is thread-local, since NCCL's own threads call CUDA meanwhile.
    check_cuda(cudaStreamBeginCapture(context_.stream, cudaStreamCaptureModeThreadLocal),
               "starting a capture");
    std::exception_ptr failure;
    try {
      work();
    } catch (...) {
      failure = std::current_exception();
    }
    cudaGraph_t recorded = nullptr;
    const cudaError_t status = cudaStreamEndCapture(context_.stream, &recorded);
    const auto destroy = [](cudaGraph_t owned) { release_cuda(cudaGraphDestroy(owned)); };
    const std::unique_ptr<CUgraph_st, decltype(destroy)> graph(recorded, destroy);
    if (failure) std::rethrow_exception(failure);
    check_cuda(status, "capturing a graph");

    cudaGraphExec_t instance = nullptr;
    check_cuda(cudaGraphInstantiate(&instance, graph.get(), 0), "instantiating a graph");
    const std::shared_ptr<CUgraphExec_st> executable(
        instance, [](cudaGraphExec_t owned) { release_cuda(cudaGraphExecDestroy(owned)); });
    return [executable, stream = context_.stream] {
      check_cuda(cudaGraphLaunch(executable.get(), stream), "launching a graph");
    };
  }

  void* stream() const override { return context_.stream; }
  int64_t free_bytes() const override { return memory_info().first; }
  int64_t total_bytes() const override { return memory_info().second; }
  void stamp(int64_t* nanoseconds) override { launch_stamp(nanoseconds, context_); }

 private:
  struct SharedAttention {
    AttentionShape shape;
    DType dtype;
    std::shared_ptr<AttentionKernels> kernels;
  };

  Kernel bind_choice(std::span<const Binding> group, const KernelChoice& choice, const BindContext& context) {
    const Binding& first = group[choice.nodes.begin];
    if (choice.kind == KernelChoice::Kind::gemm || first.op.is<op::Linear>())
      return linears_.bind(group, choice.nodes, context);
    if (first.op.is_collective()) return bind_collective(first, context);
    if (first.op.is<op::Attention>()) {
      return bind_attention(
          first, context.buckets,
          attention_kernels(first.op.as<op::Attention>().shape, first.in<op::Attention>().q.dtype),
          context_.stream);
    }
    return bind_cuda_kernel(choice.kind, group.subspan(choice.nodes.begin, choice.nodes.size()), context_);
  }

  // Attention layers of one shape share their kernels, and with them cuDNN's execution plans.
  std::shared_ptr<AttentionKernels> attention_kernels(const AttentionShape& shape, DType dtype) const {
    for (const SharedAttention& known : attentions_) {
      if (known.shape == shape && known.dtype == dtype) return known.kernels;
    }
    make_current();
    attentions_.push_back(
        {shape, dtype,
         make_cuda_attention(attention_spec(shape, dtype), attention_options(context_.options))});
    return attentions_.back().kernels;
  }

  void make_current() const { check_cuda(cudaSetDevice(ordinal_), "selecting the GPU"); }

  void copy_now(void* destination, const void* source, int64_t bytes) const {
    make_current();
    check_cuda(cudaMemcpyAsync(destination, source, bytes, cudaMemcpyDefault, cudaStreamPerThread),
               "starting a copy");
    check_cuda(cudaStreamSynchronize(cudaStreamPerThread), "copying");
  }

  static std::pair<int64_t, int64_t> memory_info() {
    size_t free = 0;
    size_t total = 0;
    check_cuda(cudaMemGetInfo(&free, &total), "reading the free memory");
    return {free, total};
  }

  int ordinal_;
  CudaContext context_;
  CudaLinears linears_;
  CudaTensorOps tensors_;
  mutable std::vector<SharedAttention> attentions_;
};

}  // namespace

std::unique_ptr<CudaBackend> make_cuda_backend(int ordinal, const KernelOptions& options,
                                               const std::optional<std::filesystem::path>& tuning_folder) {
  return std::make_unique<CudaStreamBackend>(ordinal, options, tuning_folder);
}

}  // namespace infer_dist::kernels
