#pragma once

#include "core/ir/op_rules.h"

// The ops that turn a step's inputs (core/ops/step_inputs.h) into token ids, positions and KV cache addresses
// for the model's layers. A step has T tokens of S sequences.

namespace infer_dist::op {

// The host schedules a step while the previous one still runs, so it may not know a sequence's last sampled
// token or its length. The device keeps both in the sequence's Slot (core/ops/step_data.h). This op fills
// them in from there, and stores the new length in the slot. Padding rows of the outputs are zero.
struct BeginStep {
  static constexpr auto name = "begin_step";

  template <typename T>
  struct Inputs {
    T slots;
    T counts;
    T sequences;
    T token_ids;  // an id of `token_in_slot` is replaced by the slot's last sampled token
  };
  template <typename T>
  struct Outputs {
    T token_ids;     // [T, 1]
    T positions;     // [T, 1]
    T long_context;  // [T, 1]: nonzero if the token's sequence uses LongRoPE's long frequencies
    T kv_lengths;    // [S, 1], including the step's own tokens
  };

  Outputs<OutputType> infer(const Inputs<InputType>& in) const;
  void partition(Partitioner& p, const Inputs<ValueId>& in) const;
};

// Writes the step's newly allocated pages into the page table of one cache group, and computes where in the
// KV cache each token's key and value go. A cache group is a set of layers that share a page table
// (models/cache_layout.h).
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
