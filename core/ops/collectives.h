#pragma once

#include "core/ir/op_rules.h"
#include "core/ir/type.h"

// Communication within a named group of ranks (core/program/communicator.h). The operands are dense tensors
// of any rank.

namespace infer_dist::op {

// The sum of every rank's x.
struct AllReduce {
  static constexpr auto name = "all_reduce";
  static constexpr bool is_collective = true;
  std::string group;
  // Each row is zero on all ranks but one. The rows are then added as integers, so that nothing is rounded.
  bool disjoint = false;

  template <typename T>
  using Inputs = OneInput<T>;
  template <typename T>
  using Outputs = OneOutput<T>;

  Outputs<OutputType> infer(const Inputs<InputType>& in) const;
  void partition(Partitioner& p, const Inputs<ValueId>& in) const;
  std::string attributes() const;
};

// Every rank's x, stacked along the first dimension in the order of the ranks.
struct AllGather {
  static constexpr auto name = "all_gather";
  static constexpr bool is_collective = true;
  std::string group;
  int32_t ranks = 1;

  template <typename T>
  using Inputs = OneInput<T>;
  template <typename T>
  using Outputs = OneOutput<T>;

  Outputs<OutputType> infer(const Inputs<InputType>& in) const;
  void partition(Partitioner& p, const Inputs<ValueId>& in) const;
  std::string attributes() const;
};

// Sends x to rank `peer`. The output is x again, so that the graph has something to depend on.
struct Send {
  static constexpr auto name = "send";
  static constexpr bool is_collective = true;
  std::string group;
  int32_t peer = 0;

  template <typename T>
  using Inputs = OneInput<T>;
  template <typename T>
  using Outputs = OneOutput<T>;

  Outputs<OutputType> infer(const Inputs<InputType>& in) const;
  void partition(Partitioner& p, const Inputs<ValueId>& in) const;
  std::string attributes() const;
};

// What rank `peer` sends.
struct Receive {
  static constexpr auto name = "receive";
  static constexpr bool is_collective = true;
  std::string group;
  int32_t peer = 0;
  TensorType type;

  template <typename T>
  using Inputs = NoInputs<T>;
  template <typename T>
  using Outputs = OneOutput<T>;

  Outputs<OutputType> infer(const Inputs<InputType>& in) const;
  void partition(Partitioner& p, const Inputs<ValueId>& in) const;
  std::string attributes() const;
};

}  // namespace infer_dist::op
