#include "tests/kernels/rig.h"

#include <algorithm>
#include <utility>

#include "core/base/error.h"

namespace infer_dist {
namespace {

constexpr int64_t step_part_bytes = 128 << 10;
constexpr int64_t step_parts = 6;

std::byte blank_byte(DType dtype) { return is_float(dtype) ? std::byte{0xff} : std::byte{0x7f}; }

Operand from_row(Operand operand, int64_t row) {
  operand.data = operand.as<std::byte>() + row * operand.stride * size_of(operand.dtype);
  return operand;
}

}  // namespace

Operand CachePair::used(Operand cache) const { return from_row(cache, first_page); }

Bucket bucket_of(int32_t tokens) { return {tokens, 1, 1, tokens == 1}; }

Rig::Rig(std::unique_ptr<Backend> backend, DType activations)
    : backend_(std::move(backend)), dtype_(activations) {}

Operand Rig::blank(const MatrixType& type, int64_t rows) {
  const std::vector bytes(rows * type.columns * size_of(type.dtype), blank_byte(type.dtype));
  const Operand operand{buffers_.emplace_back(backend_->allocate(std::ssize(bytes))).get(),
                        type.dtype,
                        type.rows,
                        type.columns,
                        type.columns,
                        rows};
  write(operand, bytes);
  return operand;
}

Operand Rig::view(const Matrix& matrix, Dim rows) {
  constexpr int64_t margin = 8;
  Matrix wide(matrix.rows, matrix.columns + 3 * margin, unwritten);
  wide.paste(matrix, 0, margin);
  return {constant(wide).as<std::byte>() + margin * size_of(dtype_), dtype_, rows, matrix.columns,
          wide.columns};
}

Operand Rig::constant(const Matrix& matrix, DType dtype) {
  const Operand operand{
      buffers_.emplace_back(backend_->allocate(std::ssize(matrix.values) * size_of(dtype))).get(),
      dtype,
      {Extent::one, matrix.rows},
      matrix.columns,
      matrix.columns};
  write(operand, matrix);
  return operand;
}

Operand Rig::integers(const std::vector<int32_t>& values, Dim rows, int64_t columns) {
  const Operand operand = blank({DType::int32, rows, columns}, std::ssize(values) / columns);
  write(operand, values);
  return operand;
}

Operand Rig::slots(const std::vector<Slot>& values) {
  const Operand operand = blank(slots_type(), std::ssize(values));
  write(operand, values);
  return operand;
}

CachePair Rig::caches(const AttentionShape& shape, int32_t pages, bool beyond_32_bits) {
  const MatrixType type = cache_type(dtype_, shape);
  const auto first_page = static_cast<int32_t>(beyond_32_bits ? ceil_div(int64_t{1} << 31, type.columns) : 0);
  // The two share the pages that are never touched, which halves the memory.
  const int64_t bytes = (first_page + 2 * pages) * type.columns * size_of(type.dtype);
  const Operand k{buffers_.emplace_back(backend_->allocate(bytes)).get(),
                  type.dtype,
                  type.rows,
                  type.columns,
                  type.columns,
                  first_page + pages};
  const CachePair pair{k, from_row(k, pages), first_page, pages};
  write(pair.used(k), Matrix(2 * pages, type.columns, unwritten));
  return pair;
}

void Rig::write(const Operand& dense, const Matrix& matrix) {
  std::vector<std::byte> bytes(matrix.values.size() * size_of(dense.dtype));
  convert_elements(matrix.values.data(), DType::float32, bytes.data(), dense.dtype,
                   std::ssize(matrix.values));
  write(dense, bytes);
}

Matrix Rig::read(const Operand& dense, int64_t rows) {
  Matrix matrix(rows, dense.columns);
  const auto bytes = read<std::byte>(dense, rows * dense.columns * size_of(dense.dtype));
  convert_elements(bytes.data(), dense.dtype, matrix.values.data(), DType::float32,
                   std::ssize(matrix.values));
  return matrix;
}

BoundOp Rig::bind(const Op& op, const std::vector<Operand>& inputs, const std::vector<Bucket>& buckets) {
  std::vector<MatrixType> types;
  types.reserve(inputs.size());
  for (const Operand& input : inputs) types.push_back({input.dtype, input.rows, input.columns});
  Binding binding{.op = op, .inputs = inputs, .buckets = buckets_.emplace_back(buckets)};
  for (const OpResult& result : infer_results(op, types)) {
    if (result.view_of_input != no_id) {
      binding.outputs.push_back(inputs[result.view_of_input]);
      continue;
    }
    int64_t rows = 0;
    for (const Bucket& bucket : buckets) rows = std::max(rows, row_count(result.type.rows, bucket));
    guards_.push_back(from_row(binding.outputs.emplace_back(blank(result.type, rows + 1)), rows));
  }
  if (const int64_t bytes = backend_->workspace_bytes(op, types); bytes > 0) {
    binding.workspace = buffers_.emplace_back(backend_->allocate(bytes)).get();
    // Only the start of a library's large workspace, for speed.
    write({binding.workspace}, std::vector(std::min<int64_t>(bytes, 4 << 20), blank_byte(DType::float32)));
  }
  return {backend_->bind(binding), binding.outputs, binding};
}

Launch Rig::stage(const HostStep& step, const Bucket& bucket) {
  if (step_ == nullptr) step_ = blank({DType::uint8, {}, step_part_bytes}, step_parts).as<std::byte>();
  std::byte* next = step_;
  const auto place = [&]<typename T>(const std::vector<T>& part) {
    if (part.size() * sizeof(T) > step_part_bytes) throw Error("the step is too large for the rig");
    if (!part.empty()) write({next}, part);
    return reinterpret_cast<T*>(std::exchange(next, next + step_part_bytes));
  };
  const auto rows = static_cast<int32_t>(step.rows.size());
  const StepCounts counts{static_cast<int32_t>(step.token_ids.size()),
                          static_cast<int32_t>(step.sequences.size()), rows,
                          step.sampling_held_back ? 0 : rows};
  plans_[HostStep::plan_index] = place(step.attention_plan);
  return {bucket,
          {place(std::vector{counts}), place(step.sequences), place(step.token_ids), place(step.rows),
           place(step.new_pages), plans_.data()}};
}

void Rig::finish() {
  const std::unique_ptr<Event> event = backend_->make_event();
  event->record();
  event->wait();
  for (const Operand& guard : std::exchange(guards_, {})) {
    const auto bytes = read<std::byte>(guard, guard.columns * size_of(guard.dtype));
    if (std::ranges::count(bytes, blank_byte(guard.dtype)) != std::ssize(bytes)) {
      throw Error("a kernel wrote past the end of its output");
    }
  }
}

void Rig::run(const BoundOp& op, const Launch& launch) {
  op.kernel(launch);
  finish();
}

std::vector<Operand> Rig::run(const Op& op, const std::vector<Operand>& inputs, int32_t rows) {
  const BoundOp bound = bind(op, inputs, {bucket_of(rows)});
  run(bound, stage({.sequences = {{.token_count = rows}}, .token_ids = std::vector<int32_t>(rows)},
                   bucket_of(rows)));
  return bound.outputs;
}

}  // namespace infer_dist
