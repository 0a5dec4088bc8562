#include "kernels/backends/cpu_backend.h"

#include <sys/mman.h>

#include <cerrno>
#include <cstring>
#include <new>
#include <system_error>

#include "core/base/error.h"
#include "core/ops/attention.h"
#include "core/program/collective_kernels.h"
#include "kernels/attention/cpu/backend.h"
#include "kernels/attention/decoder_op.h"
#include "kernels/attention/dense_op.h"
#include "kernels/backends/kernel_table.h"
#include "kernels/elementwise/elementwise.h"
#include "kernels/float8/float8.h"
#include "kernels/gemm/linear.h"
#include "kernels/moe/grouped_gemm_cpu.h"
#include "kernels/moe/moe.h"
#include "kernels/norm/norm.h"
#include "kernels/rope/rope.h"
#include "kernels/sample/sample.h"
#include "kernels/step/step.h"
#include "kernels/tensor/cpu/tensor_kernels.h"

namespace infer_dist::kernels {
namespace {

template <typename Kind>
int64_t logits_workspace(const CpuContext& cpu, const InputsOf<Kind, TensorType>& in) {
  return sampling_cpu_workspace(cpu, in.logits.columns());
}

// The kernels of all ops except attention, whose kernels keep state, and the collectives.
const std::vector<KernelEntry<CpuContext>>& cpu_kernels() {
  static const std::vector<KernelEntry<CpuContext>> table = {
      {begin_step_cpu},
      {map_pages_cpu},
      {embedding_cpu},
      {select_rows_cpu},
      {join_shards_cpu},
      {add_cpu},
      {multiply_cpu},
      {scale_cpu},
      {soft_cap_cpu},
      {activation_cpu},
      {norm_cpu},
      {rope_cpu},
      {append_kv_cpu},
      {quantize_cpu},
      {linear_cpu, linear_cpu_workspace},
      {route_cpu},
      {group_routes_cpu},
      {expert_linear_cpu, expert_linear_cpu_workspace},
      {sum_experts_cpu},
      {process_logits_cpu},
      {sample_cpu, logits_workspace<op::Sample>},
      {rescore_cpu, logits_workspace<op::Rescore>},
      {propose_tokens_cpu, logits_workspace<op::ProposeTokens>},
      {choose_tokens_cpu, logits_workspace<op::ChooseTokens>},
      {choose_in_nucleus_cpu},
  };
  return table;
}

// Kernels are done when their launch returns, so there is nothing to wait for.
class CpuEvent final : public Event {
 public:
  void record() override {}
  void wait() override {}
};

Buffer allocate_host(int64_t bytes) {
  constexpr int64_t mapped_from = 4 << 20;
  if (bytes < mapped_from) {
    static constexpr std::align_val_t aligned{Memory::alignment};
    return {static_cast<std::byte*>(operator new(bytes, aligned)),
            [](std::byte* data) { operator delete(data, aligned); }};
  }
  // The operating system commits memory only when it is first written, so a large KV cache costs only as much
  // as a job fills.
  void* mapped =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapped == MAP_FAILED) {
    throw Error("cannot allocate {} bytes of memory: {}", bytes, std::generic_category().message(errno));
  }
  // Weights stream faster from huge pages. If the system refuses them, small pages work too.
  static_cast<void>(madvise(mapped, bytes, MADV_HUGEPAGE));
  return {static_cast<std::byte*>(mapped), [bytes](std::byte* data) { munmap(data, bytes); }};
}

// The CPU computes decoder ops in float32, and only weights may be of a narrower float type. Checking the
// first input and the outputs is enough, since they are never weights.
void require_float32(const Op& op, const std::vector<TensorType>& inputs) {
  const auto require = [&](DType dtype) {
    if (!is_float(dtype) || dtype == DType::float32) return;
    throw InputError("the CPU backend computes {} in float32, not {}", op.name(), name_of(dtype));
  };
  if (!inputs.empty()) require(inputs[0].dtype);
  for (const OutputType& output : op.infer(inputs)) require(output.type.dtype);
}

class CpuBackend final : public Backend {
 public:
  CpuBackend(int threads, const KernelOptions& options, const InstructionSet& instructions)
      : pool_(threads), context_{&pool_, &instructions, options} {}

  Buffer allocate(int64_t bytes) override { return allocate_host(bytes); }
  Buffer allocate_staging(int64_t bytes) override { return allocate_host(bytes); }

  void write(void* device, const void* host, int64_t bytes) override { copy(device, host, bytes); }
  void read(void* host, const void* device, int64_t bytes) override { copy(host, device, bytes); }
  void upload(void* device, const void* host, int64_t bytes) override { copy(device, host, bytes); }
  void download(void* host, const void* device, int64_t bytes) override { copy(host, device, bytes); }

  bool prefers_buckets() const override { return false; }

  AttentionTiling attention_tiling(const AttentionShape& shape, DType dtype) const override {
    return attention_kernels(attention_spec(shape, dtype))->tiling();
  }

  std::span<const Fusion> fusions() const override { return all_fusions(); }
  // The CPU has no fusion groups: launches cost nothing, and a row is still in the cache when the next op
  // reads it.
  std::vector<Range> fusion_groups(const Graph&, std::span<const NodeId>) const override { return {}; }

  int64_t workspace_bytes(const Op& op, const std::vector<TensorType>& inputs) const override {
    if (const KernelEntry<CpuContext>* entry = find_kernel(cpu_tensor_kernels(), op))
      return entry->workspace_bytes(context_, inputs);
    if (op.is<op::DenseAttention>()) {
      const AttentionSpec spec = dense_attention_spec(op, inputs);
      return attention_workspace(spec, *attention_kernels(spec));
    }
    if (op.is_view() || op.is_collective()) return 0;
    require_float32(op, inputs);
    if (op.is<op::Attention>()) {
      const AttentionSpec spec = attention_spec(op.as<op::Attention>().shape, DType::float32);
      return attention_workspace(spec, *attention_kernels(spec));
    }
    const KernelEntry<CpuContext>* entry = find_kernel(cpu_kernels(), op);
    return entry != nullptr ? entry->workspace_bytes(context_, inputs) : 0;
  }

  std::vector<BoundKernel> bind(std::span<const Binding> group, const BindContext& context) override {
    std::vector<BoundKernel> kernels;
    kernels.reserve(group.size());
    for (int64_t index = 0; index < std::ssize(group); ++index)
      kernels.push_back({{index, index + 1}, bind_node(group[index], context)});
    return kernels;
  }

  std::unique_ptr<Event> make_event() override { return std::make_unique<CpuEvent>(); }
  std::function<void()> capture(std::function<void()> work) override { return work; }

 private:
  Kernel bind_node(const Binding& node, const BindContext& context) {
    if (node.op.is_collective()) return bind_collective(node, context);
    if (const KernelEntry<CpuContext>* entry = find_kernel(cpu_tensor_kernels(), node.op))
      return entry->bind(context_, node);
    if (node.op.is<op::DenseAttention>())
      return bind_dense_attention(node, attention_kernels(dense_attention_spec(node)), *this, nullptr);
    if (node.op.is<op::Attention>()) {
      const AttentionSpec spec = attention_spec(node.op.as<op::Attention>().shape, DType::float32);
      return bind_attention(node, context.buckets, attention_kernels(spec), nullptr);
    }
    const KernelEntry<CpuContext>* entry = find_kernel(cpu_kernels(), node.op);
    if (entry == nullptr) throw Error("the CPU backend has no kernel for {}", node.op.name());
    return entry->bind(context_, node);
  }

  std::unique_ptr<AttentionKernels> attention_kernels(const AttentionSpec& spec) const {
    return make_cpu_attention(spec, attention_options(context_.options), context_);
  }

  static void copy(void* to, const void* from, int64_t bytes) {
    if (bytes > 0) std::memcpy(to, from, bytes);
  }

  ThreadPool pool_;
  CpuContext context_;
};

}  // namespace

std::unique_ptr<Backend> make_cpu_backend(int threads, const KernelOptions& options) {
  return make_cpu_backend(threads, options, *supported_instruction_sets().front());
}

std::unique_ptr<Backend> make_cpu_backend(int threads, const KernelOptions& options,
                                          const InstructionSet& instructions) {
  return std::make_unique<CpuBackend>(threads, options, instructions);
}

}  // namespace infer_dist::kernels
