#include "kernels/cpu/cpu_backend.h"

#include <sys/mman.h>

#include <cerrno>
#include <cstring>
#include <new>
#include <system_error>

#include "core/base/error.h"
#include "kernels/attention/cpu/backend.h"
#include "kernels/attention/decoder_op.h"
#include "kernels/elementwise/elementwise_cpu.h"
#include "kernels/float8/float8_cpu.h"
#include "kernels/gemm/linear_cpu.h"
#include "kernels/moe/moe_cpu.h"
#include "kernels/norm/norm_cpu.h"
#include "kernels/rope/rope_cpu.h"
#include "kernels/sample/sample_cpu.h"
#include "kernels/step/step_cpu.h"

namespace infer_dist {
namespace {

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
  // Pages are committed as they are first written, so a large cache costs only what a job fills.
  void* mapped =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapped == MAP_FAILED) {
    throw Error("cannot allocate {} bytes of memory: {}", bytes, std::generic_category().message(errno));
  }
  // Weights stream faster from huge pages. Where the system refuses, small pages do.
  static_cast<void>(madvise(mapped, bytes, MADV_HUGEPAGE));
  return {static_cast<std::byte*>(mapped), [bytes](std::byte* data) { munmap(data, bytes); }};
}

void require_float32(const Op& op, std::span<const MatrixType> inputs) {
  const auto require = [&](DType dtype) {
    if (!is_float(dtype) || dtype == DType::float32) return;
    throw InputError("the CPU backend computes {} in float32, not {}", name_of(op), name_of(dtype));
  };
  const auto* embedding = std::get_if<op::Embedding>(&op);
  if (embedding != nullptr) require(embedding->dtype);
  if (std::holds_alternative<op::ExpertLinear>(op)) inputs = inputs.first(1);
  const bool has_weight_matrix = embedding != nullptr || std::holds_alternative<op::Linear>(op);
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (index != 1 || !has_weight_matrix) require(inputs[index].dtype);
  }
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

  int64_t workspace_bytes(const Op& op, std::span<const MatrixType> inputs) const override {
    require_float32(op, inputs);
    if (std::holds_alternative<op::Linear>(op)) return cpu_linear_workspace(context_);
    if (std::holds_alternative<op::ExpertLinear>(op)) return cpu_expert_workspace(inputs[0], context_);
    if (is_dense_product(op) || expert_product(op) != nullptr)
      return cpu_scaled_workspace(inputs[0], context_);
    if (const auto* attention = std::get_if<op::Attention>(&op)) {
      const AttentionSpec spec = attention_spec(attention->shape, inputs[0].dtype);
      return attention_workspace(spec, *attention_kernels(spec));
    }
    const bool reads_logits =
        std::holds_alternative<op::Sample>(op) || std::holds_alternative<op::Rescore>(op) ||
        std::holds_alternative<op::ProposeTokens>(op) || std::holds_alternative<op::ChooseTokens>(op);
    return reads_logits ? cpu_sample_workspace(inputs[0], context_) : 0;
  }

  Kernel bind(const Binding& binding) override {
    return std::visit(
        [&]<typename Kind>(const Kind& kind) -> Kernel {
          if constexpr (std::is_same_v<Kind, op::Attention>) {
            return bind_attention(
                binding, attention_kernels(attention_spec(kind.shape, binding.inputs[0].dtype)), nullptr);
          } else if constexpr (requires { bind_cpu(kind, binding, context_); }) {
            return bind_cpu(kind, binding, context_);
          } else {
            throw Error("the CPU backend has no kernel for {}", kind.name);
          }
        },
        binding.op);
  }

  std::unique_ptr<Event> make_event() override { return std::make_unique<CpuEvent>(); }
  std::function<void()> capture(std::function<void()> work) override { return work; }

 private:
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

}  // namespace infer_dist
