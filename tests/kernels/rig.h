#pragma once

#include <array>
#include <deque>
#include <limits>

#include "core/program/backend.h"
#include "tests/kernels/matrix.h"

namespace infer_dist {

constexpr Dim per_token{Extent::tokens};
constexpr Dim per_sequence{Extent::sequences};
constexpr Dim per_logit_row{Extent::logit_rows};
constexpr Dim per_slot{Extent::slots};

// What memory holds until a kernel writes it.
constexpr float unwritten = std::numeric_limits<float>::quiet_NaN();
constexpr int32_t unwritten_integer = 0x7f7f7f7f;

struct HostStep {
  std::vector<StepSequence> sequences;
  std::vector<int32_t> token_ids;
  std::vector<StepRow> rows;
  std::vector<int32_t> new_pages;
  std::vector<std::byte> attention_plan;  // at `plan_index`
  bool sampling_held_back = false;

  static constexpr int32_t plan_index = 1;
};

struct BoundOp {
  Kernel kernel;
  std::vector<Operand> outputs;
  Binding binding;
};

// Two caches whose `pages` pages from `first_page` on are the only ones that are ever touched.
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
  Operand blank(const MatrixType& type, int64_t rows);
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

  // The outputs and the workspace are blank.
  BoundOp bind(const Op& op, const std::vector<Operand>& inputs, const std::vector<Bucket>& buckets);
  // Every step goes to the same addresses, over what is left of the one before.
  Launch stage(const HostStep& step, const Bucket& bucket);
  // Waits for the work, and throws if any output of `bind` was written past its end.
  void finish();

  void run(const BoundOp& op, const Launch& launch);
  // Binds and runs an op on `rows` tokens, and gives its outputs.
  std::vector<Operand> run(const Op& op, const std::vector<Operand>& inputs, int32_t rows);

 private:
  std::unique_ptr<Backend> backend_;
  DType dtype_;
  std::vector<Buffer> buffers_;
  std::deque<std::vector<Bucket>> buckets_;
  std::vector<Operand> guards_;  // a row after each output, until `finish` has looked at it
  std::byte* step_ = nullptr;
  std::array<std::byte*, HostStep::plan_index + 1> plans_{};
};

// One sequence of `tokens` tokens.
Bucket bucket_of(int32_t tokens);

}  // namespace infer_dist
