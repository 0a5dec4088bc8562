#pragma once

#include <string>

#include "core/ir/graph.h"
#include "core/ops/step_data.h"
#include "core/ops/symbols.h"

// The signature of a decoder's graph: its inputs, state and output. A step has T tokens, S sequences and R
// logit rows. A shape such as [S, StepSequence] means S records of that struct.

namespace infer_dist {

template <typename T>
struct StepInputs {
  T counts;             // [1, StepCounts]
  T sequences;          // [S, StepSequence]
  T token_ids;          // [T, 1]
  T rows;               // [R, StepRow]
  T new_pages;          // [new page table entries, cache groups]: page ids, flattened
  T logits_processing;  // a LogitsProcessingHeader and what follows it
};

constexpr StepInputs<const char*> step_input_names{"counts", "sequences", "token_ids",
                                                   "rows",   "new_pages", "logits_processing"};
StepInputs<TensorType> step_input_types();
// Returns the graph's step inputs, and adds them first if the graph lacks them.
StepInputs<ValueId> step_inputs(Graph& graph);

// The name of the graph input that holds attention plan number `index`: the work items that AttentionPlanner
// writes for each step. Besides its StepInputs, a graph has one such input for each distinct AttentionShape.
std::string attention_plan_name(int64_t index);

// [R, RowResult]. Only the last stage of a pipeline has this output.
constexpr auto results_output = "results";

// A matrix of bytes, with one record in each row.
template <typename Record>
TensorType record_type(Dim rows) {
  return matrix_type(DType::uint8, rows, sizeof(Record));
}

// A byte buffer of variable length. Kernels find the length from the buffer's contents, not from its shape.
inline TensorType blob_type() { return matrix_type(DType::uint8, symbol::unknown, 1); }
inline TensorType slots_type() { return record_type<Slot>(symbol::slots); }
inline TensorType integer_per(Symbol rows) { return matrix_type(DType::int32, rows, 1); }

// `sizes`, with the symbols that change from step to step set to the bucket's padded sizes.
Sizes sizes_of(const Bucket& bucket, Sizes sizes = {});

}  // namespace infer_dist
