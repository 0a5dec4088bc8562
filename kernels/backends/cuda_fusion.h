#pragma once

#include <functional>
#include <span>
#include <vector>

#include "core/program/binding.h"
#include "core/program/target.h"

// Every decision on fusion that the CUDA backend makes. This is host code, which is built and tested without
// CUDA. There are three stages: rewriting the graph, finding fusion groups, and choosing a group's kernels
// for each row count (M).

namespace infer_dist::kernels {

std::span<const Fusion> cuda_fusions();

// Implements Target::fusion_groups. It looks only at the data flow, and finds three patterns:
// - [Norm] [Quantize] Linear [Activation, or AppendKv with RoPE], where each node is the only reader of the
//   node before. The exception is the Norm before a router or an LM head, which may have other readers. If
//   only a Quantize reads the Activation, the group continues with the next Linear.
// - The norms of Q and of K, and the AppendKv that is their only reader.
// - Route and GroupRoutes. The rest of the MoE joins them if it is exactly a gated ExpertLinear, a plain
//   ExpertLinear and SumExperts.
std::vector<Range> find_cuda_fusion_groups(const Graph& graph, std::span<const NodeId> order);

// A kernel, and the nodes of its group whose work it does.
struct KernelChoice {
  enum class Kind {
    unfused,  // a single node's ordinary kernel
    gemm,     // our GEMM, with a prologue, an epilogue or both
    norm_quantize,
    activation_quantize,
    qk_norm_rope_append,
    route_and_group,
    moe_gemv,  // a whole MoE for one row
  };

  Kind kind = Kind::unfused;
  Range nodes;

  bool operator==(const KernelChoice&) const = default;
};

// What the choice of kernels depends on, besides the nodes.
struct CudaFusionSettings {
  bool has_hopper_gemm = false;
  bool fixed_order = false;  // --reproducible: a fused kernel must match the unfused ones bit for bit
  // Whether our GEMM beats cuBLASLt on this Linear, given that its fused epilogue saves `saved` microseconds
  // of other kernels.
  std::function<bool(const Binding& linear, int64_t rows, float saved)> prefers_own_gemm;
};

// The kernels that run a group with this many rows, in order.
std::vector<KernelChoice> choose_cuda_kernels(std::span<const Binding> group, int64_t rows,
                                              const CudaFusionSettings& settings);

// Implements Backend::bind. It calls the callback `bind` once for each kernel that any bucket needs, and sets
// BoundKernel::runs_at to accept the row counts for which that kernel was chosen.
std::vector<BoundKernel> bind_cuda_choices(std::span<const Binding> group, std::span<const Sizes> buckets,
                                           const CudaFusionSettings& settings,
                                           const std::function<Kernel(const KernelChoice&)>& bind);

}  // namespace infer_dist::kernels
