#pragma once

#include <optional>

#include "core/base/dtype.h"
#include "core/base/range.h"
#include "core/ir/op_rules.h"
#include "core/ops/activation_function.h"

// The ops of a mixture of experts (MoE). Each row, which is a token, goes to its top-k experts. A *route* is
// one such (row, expert) pair, and the routes of row r are numbered r * top-k to (r + 1) * top-k - 1. The
// *held* experts are the local ones, whose weights this rank has.

namespace infer_dist::op {

// Top-k routing. The likeliest expert comes first, and ties go to the lower id. Padding rows choose
// `no_expert`, and their weights are left unwritten.
struct Route {
  static constexpr auto name = "route";
  static constexpr int32_t max_experts = 1024;
  static constexpr int32_t max_top_k = 32;
  static constexpr int32_t no_expert = -1;
  int32_t experts = 0;
  // The k of top-k: experts per token.
  int32_t top_k = 0;
  bool renormalize = false;  // the softmax is over the top-k experts, not over all

  template <typename T>
  struct Inputs {
    T logits;  // float32 [tokens or logit rows, experts], possibly with padding columns
    T counts;  // the step's StepCounts, which say how many rows are not padding
  };
  template <typename T>
  struct Outputs {
    T choices;  // [rows, top-k]: expert ids
    T weights;  // [rows, top-k] in float32
  };

  Outputs<OutputType> infer(const Inputs<InputType>& in) const;
  void partition(Partitioner& p, const Inputs<ValueId>& in) const;
  std::string attributes() const;
};

// Sorts the routes by expert, and drops those to other ranks' experts. The order within an expert is
// arbitrary.
struct GroupRoutes {
  static constexpr auto name = "group_routes";
  Range held;

  template <typename T>
  struct Inputs {
    T choices;
  };
  template <typename T>
  struct Outputs {
    T routes;  // [rows * top-k, 1]: route numbers
    T ends;    // [1, held experts]: the end of each expert's run in `routes`
  };

  Outputs<OutputType> infer(const Inputs<InputType>& in) const;
  void partition(Partitioner& p, const Inputs<ValueId>& in) const;
};

// A grouped GEMM: for each route, y = x weight^T with that route's expert. With `up` it is gated:
// `y = function(x weight^T) * (x up^T)`. Rows of routes to other ranks' experts are left unwritten. As in
// Linear, the weights may be quantised, or on the CPU of a narrower float type than x.
struct ExpertLinear {
  static constexpr auto name = "expert_linear";
  int32_t experts = 0;  // the MoE layer's total, over all ranks
  int64_t outputs = 0;  // N of each expert's GEMM
  ActivationFunction function = ActivationFunction::silu;
  std::optional<DType> output_dtype;  // unset: the dtype of x

  template <typename T>
  struct Inputs {
    T x;  // [rows, K], or [routes, K] for the down projection
    T routes;
    T ends;
    T weight;  // [held experts * N, K]
    T up;      // optional; like the weight
    // Optional, as in Linear.
    T x_scales;
    T weight_scales;
    T up_scales;
  };
  template <typename T>
  using Outputs = OneOutput<T>;  // [routes, N]

  Outputs<OutputType> infer(const Inputs<InputType>& in) const;
  void partition(Partitioner& p, const Inputs<ValueId>& in) const;
  int64_t flops(const Inputs<InputType>& in, const Workload& work) const;
  void count_bytes(const Inputs<InputType>& in, const Workload& work, Inputs<int64_t>& bytes) const;
  std::string attributes() const;
  std::string label(const Inputs<InputType>& in) const;
};

// [routes, width] -> [rows, width]: sums each row's expert outputs, weighted by the router, in top-k order.
// Other ranks' experts are skipped.
struct SumExperts {
  static constexpr auto name = "sum_experts";
  Range held;

  template <typename T>
  struct Inputs {
    T x;
    T choices;
    T weights;
  };
  template <typename T>
  using Outputs = OneOutput<T>;

  Outputs<OutputType> infer(const Inputs<InputType>& in) const;
  void partition(Partitioner& p, const Inputs<ValueId>& in) const;
};

}  // namespace infer_dist::op
