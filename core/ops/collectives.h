#pragma once

#include "core/ir/op_rules.h"
#include "core/ir/type.h"
#include "core/program/communicator.h"

// Communication within a named group of ranks (core/program/communicator.h). The operands are dense tensors
// with any number of dimensions.

namespace infer_dist::op {

// The sum, or another reduction, of every rank's x.
struct AllReduce {
  static constexpr auto name = "all_reduce";
  static constexpr bool is_collective = true;
  std::string group;
  // Set if each row is zero on all ranks but one, as after a sharded embedding. The bits are then summed as
  // integers, which is exact.
  bool disjoint = false;
  Reduction reduction = Reduction::sum;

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

// The x of rank `root`. Only that rank gives an x.
struct Broadcast {
  static constexpr auto name = "broadcast";
  static constexpr bool is_collective = true;
  std::string group;
  int32_t root = 0;
  TensorType type;

  template <typename T>
  using Inputs = OneInput<T>;
  template <typename T>
  using Outputs = OneOutput<T>;

  Outputs<OutputType> infer(const Inputs<InputType>& in) const;
  void partition(Partitioner& p, const Inputs<ValueId>& in) const;
  std::string attributes() const;
};

// Sends x to rank `peer`. The output is a view of x. Making it an output of the graph keeps the node live.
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
