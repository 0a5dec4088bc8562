#pragma once

#include <limits>

#include "core/ops/step_inputs.h"
#include "core/program/backend.h"
#include "tests/kernels/matrix.h"

namespace infer_dist::kernels {

constexpr Dim per_token{symbol::tokens};
constexpr Dim per_sequence{symbol::sequences};
constexpr Dim per_logit_row{symbol::logit_rows};
constexpr Dim per_slot{symbol::slots};

// What memory holds until a kernel writes it.
constexpr float unwritten = std::numeric_limits<float>::quiet_NaN();
constexpr int32_t unwritten_integer = 0x7f7f7f7f;

struct HostStep {
  std::vector<StepSequence> sequences;
  std::vector<int32_t> token_ids;
  std::vector<StepRow> rows;
  std::vector<int32_t> new_pages;
  std::vector<std::byte> attention_plan;
  bool sampling_held_back = false;
  std::vector<std::byte> logits_processing;
};

struct StagedLaunch : Launch {
  Bucket bucket;
};

struct BoundOp {
  Kernel kernel;
  std::vector<Operand> outputs;
  Binding binding;
};

// A K cache and a V cache. Only `pages` of their pages, from `first_page` on, are ever touched.
struct CachePair {
  Operand k;
  Operand v;
  int32_t first_page = 0;
  int32_t pages = 0;

  // The pages in use of `k` or `v`.
  Operand used(Operand cache) const;
};

// Runs single ops through the Backend interface, and owns their memory.
class Rig {
 public:
  Rig(std::unique_ptr<Backend> backend, DType activations);

  Backend& backend() { return *backend_; }
  DType dtype() const { return dtype_; }

  // Dense, and filled with `unwritten` or `unwritten_integer`.
  Operand blank(const TensorType& type, int64_t rows);
  // A strided view, with NaN on both sides of it.
  Operand view(const Matrix& matrix, Dim rows = per_token);
  // Dense, with its own count of rows.
  Operand constant(const Matrix& matrix, DType dtype);
  Operand constant(const Matrix& matrix) { return constant(matrix, dtype_); }
  Operand integers(const std::vector<int32_t>& values, Dim rows, int64_t columns = 1);
  Operand slots(const std::vector<Slot>& values);
  // With `beyond_32_bits`, more than 2^31 elements of each lie before the pages in use.
  CachePair caches(const AttentionShape& shape, int32_t pages, bool beyond_32_bits);

  void write(const Operand& dense, const Matrix& matrix);
  template <typename T>
  void write(const Operand& dense, const std::vector<T>& values) {
    backend_->write(dense.data, values.data(), std::ssize(values) * int64_t{sizeof(T)});
  }
  Matrix read(const Operand& dense, int64_t rows);
  template <typename T>
  std::vector<T> read(const Operand& dense, int64_t count) {
    std::vector<T> values(count);
    backend_->read(values.data(), dense.data, count * int64_t{sizeof(T)});
    return values;
  }

  // The outputs and the workspace are blank. The rig supplies the op's operands that are inputs of the step.
  template <OpDefinition Kind>
  // NOLINTNEXTLINE(performance-unnecessary-value-param): `in` is changed, but only for some kinds of op
  BoundOp bind(const Kind& op, InputsOf<Kind, Operand> in, const std::vector<Bucket>& buckets) {
    if constexpr (requires { in.counts; }) in.counts = step_.counts;
    if constexpr (requires { in.sequences; }) in.sequences = step_.sequences;
    if constexpr (requires { in.token_ids; }) in.token_ids = step_.token_ids;
    if constexpr (requires { in.rows; }) in.rows = step_.rows;
    if constexpr (requires { in.new_pages; }) in.new_pages = step_.new_pages;
    if constexpr (requires { in.logits_processing; }) in.logits_processing = step_.logits_processing;
    if constexpr (requires { in.plan; }) in.plan = attention_plan_;
    return bind_node(op, list_operands<Operand>(in), buckets);
  }
  // Binds ops again, as one fusion group, and gives the kernels that run in this bucket.
  std::vector<Kernel> bind_group(const std::vector<Binding>& group, const Bucket& bucket);
  // Every step goes to the same addresses, over what is left of the one before.
  StagedLaunch stage(const HostStep& step, const Bucket& bucket);
  // Waits for the work, and throws if any output of `bind` was written past its end.
  void finish();

  void run(const BoundOp& op, const Launch& launch);
  // These bind and run an op, and give its outputs: on a staged step, or on one sequence of `rows` tokens.
  template <OpDefinition Kind>
  std::vector<Operand> run(const Kind& op, const InputsOf<Kind, Operand>& in, const StagedLaunch& launch) {
    const BoundOp bound = bind(op, in, {launch.bucket});
    run(bound, launch);
    return bound.outputs;
  }
  template <OpDefinition Kind>
  std::vector<Operand> run(const Kind& op, const InputsOf<Kind, Operand>& in, int32_t rows) {
    return run(op, in, stage_one_sequence(rows));
  }

 private:
  std::byte* allocate(int64_t bytes) { return buffers_.emplace_back(backend_->allocate(bytes)).get(); }
  BoundOp bind_node(const Op& op, const std::vector<Operand>& inputs, const std::vector<Bucket>& buckets);
  StagedLaunch stage_one_sequence(int32_t tokens);

  std::unique_ptr<Backend> backend_;
  DType dtype_;
  std::vector<Buffer> buffers_;
  std::vector<Operand> guards_;  // a row after each output, until `finish` has looked at it
  StepInputs<Operand> step_;
  Operand attention_plan_;
  Sizes state_sizes_;  // the rows of the slots and of the caches that were made last
};

// A view of some columns.
Operand columns_of(Operand whole, int64_t first, int64_t count);
// The same memory, but with a row count that follows the launch.
Operand with_rows(Operand operand, Dim rows);

// One sequence of `tokens` tokens.
Bucket bucket_of(int32_t tokens);

}  // namespace infer_dist::kernels
