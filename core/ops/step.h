#pragma once

#include "core/ir/op_rules.h"

// The ops that turn a step's inputs (core/ops/step_inputs.h) into what the layers read.

namespace infer_dist::op {

// Completes the step from the slots, which hold what the host did not know when it scheduled it, and stores
// the sequences' new lengths there. Padding rows of the outputs are zero.
struct BeginStep {
  static constexpr auto name = "begin_step";

  template <typename T>
  struct Inputs {
    T slots;
    T counts;
    T sequences;
    T token_ids;  // may be `token_in_slot`
  };
  template <typename T>
  struct Outputs {
    T token_ids;     // [T, 1]
    T positions;     // [T, 1]
    T long_context;  // [T, 1]: the flag of each token's sequence
    T kv_lengths;    // [S, 1], including the step's own tokens
  };

  Outputs<OutputType> infer(const Inputs<InputType>& in) const;
  void partition(Partitioner& p, const Inputs<ValueId>& in) const;
};

// Enters the step's new pages in one cache group's page table, and finds where each token's key and value go.
struct MapPages {
  static constexpr auto name = "map_pages";
  int32_t cache_group = 0;
  int32_t cache_groups = 1;
  int32_t page_size = 0;

  template <typename T>
  struct Inputs {
    T page_table;  // [slots, pages of the longest sequence]
    T kv_lengths;
    T counts;
    T sequences;
    T new_pages;
  };
  template <typename T>
  struct Outputs {
    T page_table;  // in place
    T cache_rows;  // [T, 1]: page * page_size + offset, or -1 for padding
  };

  Outputs<OutputType> infer(const Inputs<InputType>& in) const;
  void partition(Partitioner& p, const Inputs<ValueId>& in) const;
  std::string attributes() const;
};

}  // namespace infer_dist::op
