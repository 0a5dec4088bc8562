#pragma once

#include <optional>

#include "core/base/dtype.h"
#include "core/base/range.h"
#include "core/ir/op_rules.h"
#include "core/ops/activation_function.h"

// The ops of a mixture of experts (MoE). A *route* is one (row, expert) choice, numbered row * chosen +
// place. The *held* experts are those whose weights this rank has.

namespace infer_dist::op {

// Top-k routing. The likeliest expert comes first, and ties go to the lower id. Padding rows choose
// `no_expert`, and their weights are left unwritten.
struct Route {
  static constexpr auto name = "route";
  static constexpr int32_t most_experts = 1024;
  static constexpr int32_t most_chosen = 32;
  static constexpr int32_t no_expert = -1;
  int32_t experts = 0;
  int32_t chosen = 0;
  bool among_chosen = false;  // the softmax is over the chosen experts, rather than over all

  template <typename T>
  struct Inputs {
    T logits;  // [T or R, at least the experts] in float32
    T counts;  // the step's, which tell the padding rows
  };
  template <typename T>
  struct Outputs {
    T choices;  // [rows, chosen]
    T weights;  // [rows, chosen] in float32
  };

  Outputs<OutputType> infer(const Inputs<InputType>& in) const;
  void partition(Partitioner& p, const Inputs<ValueId>& in) const;
};

// Sorts the routes to held experts by expert. Their order within an expert is arbitrary.
struct GroupRoutes {
  static constexpr auto name = "group_routes";
  Range held;

  template <typename T>
  struct Inputs {
    T choices;
  };
  template <typename T>
  struct Outputs {
    T routes;  // [rows * chosen, 1]
    T ends;    // [1, held experts]: where each expert's routes end
  };

  Outputs<OutputType> infer(const Inputs<InputType>& in) const;
  void partition(Partitioner& p, const Inputs<ValueId>& in) const;
};

// A grouped GEMM: each route's row of x times its expert's weight. With `up`, the result is function(that)
// times the product with `up`. Rows of routes to experts that are not held are left unwritten. Narrow and
// quantised weights are as in Linear.
struct ExpertLinear {
  static constexpr auto name = "expert_linear";
  int32_t experts = 0;  // in the whole layer
  int64_t outputs = 0;  // of each expert
  ActivationFunction function = ActivationFunction::silu;
  std::optional<DType> output_dtype;  // unset: x's

  template <typename T>
  struct Inputs {
    T x;  // [rows or routes, in]
    T routes;
    T ends;
    T weight;  // [held experts * outputs, in]
    T up;      // optional; like the weight
    // Optional, as in Linear.
    T x_scales;
    T weight_scales;
    T up_scales;
  };
  template <typename T>
  using Outputs = OneOutput<T>;  // [routes, outputs]

  Outputs<OutputType> infer(const Inputs<InputType>& in) const;
  void partition(Partitioner& p, const Inputs<ValueId>& in) const;
  int64_t flops(const Inputs<InputType>& in, const Workload& work) const;
  void count_bytes(const Inputs<InputType>& in, const Workload& work, Inputs<int64_t>& bytes) const;
  std::string attributes() const;
  std::string label(const Inputs<InputType>& in) const;
};

// [routes, width] -> [rows, width]: each row's weighted sum over its held experts, in the order of its
// choices.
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
