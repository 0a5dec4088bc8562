#include "tests/kernels/rig.h"

#include <algorithm>
#include <utility>

#include "core/base/error.h"
#include "core/ops/attention.h"

namespace infer_dist::kernels {
namespace {

constexpr int64_t step_part_bytes = 128 << 10;

std::byte blank_byte_of(DType dtype) { return is_float(dtype) ? std::byte{0xff} : std::byte{0x7f}; }

Operand dense_operand(const TensorType& type, void* data) { return {type, data, {type.columns(), 1}}; }

Operand from_row(Operand operand, int64_t row) {
  operand.data = static_cast<std::byte*>(operand.data) + row * operand.strides[0] * size_of(operand.dtype);
  return operand;
}

}  // namespace

Operand columns_of(Operand whole, int64_t first, int64_t count) {
  whole.data = static_cast<std::byte*>(whole.data) + first * size_of(whole.dtype);
  whole.shape[1] = count;
  return whole;
}

Operand with_rows(Operand operand, Dim rows) {
  operand.shape[0] = rows;
  return operand;
}

Operand CachePair::used(Operand cache) const { return from_row(std::move(cache), first_page); }

Bucket bucket_of(int32_t tokens) { return {tokens, 1, 1, tokens == 1}; }

Rig::Rig(std::unique_ptr<Backend> backend, DType activations)
    : backend_(std::move(backend)), dtype_(activations) {
  const auto step_part = [&](const TensorType& type) {
    return dense_operand(type, blank(matrix_type(DType::uint8, 1, step_part_bytes), 1).data);
  };
  const std::vector<TensorType> types = list_operands<TensorType>(step_input_types());
  step_ = make_operands<StepInputs<Operand>>([&](size_t position) { return step_part(types[position]); });
  attention_plan_ = step_part(blob_type());
}

Operand Rig::blank(const TensorType& type, int64_t rows) {
  const std::vector bytes(rows * type.columns() * size_of(type.dtype), blank_byte_of(type.dtype));
  Operand operand = dense_operand(type, allocate(std::ssize(bytes)));
  write(operand, bytes);
  if (type.rows() == symbol::slots) state_sizes_.set(symbol::slots, rows);
  return operand;
}

Operand Rig::view(const Matrix& matrix, Dim rows) {
  constexpr int64_t margin = 8;
  Matrix wide(matrix.rows, matrix.columns + 3 * margin, unwritten);
  wide.paste(matrix, 0, margin);
  return with_rows(columns_of(constant(wide), margin, matrix.columns), rows);
}

Operand Rig::constant(const Matrix& matrix, DType dtype) {
  Operand operand = dense_operand(matrix_type(dtype, matrix.rows, matrix.columns),
                                  allocate(std::ssize(matrix.values) * size_of(dtype)));
  write(operand, matrix);
  return operand;
}

Operand Rig::integers(const std::vector<int32_t>& values, Dim rows, int64_t columns) {
  Operand operand = blank(matrix_type(DType::int32, rows, columns), std::ssize(values) / columns);
  write(operand, values);
  return operand;
}

Operand Rig::slots(const std::vector<Slot>& values) {
  Operand operand = blank(slots_type(), std::ssize(values));
  write(operand, values);
  return operand;
}

CachePair Rig::caches(const AttentionShape& shape, int32_t pages, bool beyond_32_bits) {
  const TensorType type = op::Attention{shape}.cache_type(dtype_);
  const auto first_page =
      static_cast<int32_t>(beyond_32_bits ? ceil_div(int64_t{1} << 31, type.columns()) : 0);
  // The two share the pages that are never touched, which halves the memory.
  const Operand k =
      dense_operand(type, allocate((first_page + 2 * pages) * type.columns() * size_of(type.dtype)));
  state_sizes_.set(symbol::pages, first_page + pages);
  CachePair pair{k, from_row(k, pages), first_page, pages};
  write(pair.used(k), Matrix(2 * pages, type.columns(), unwritten));
  return pair;
}

void Rig::write(const Operand& dense, const Matrix& matrix) {
  std::vector<std::byte> bytes(matrix.values.size() * size_of(dense.dtype));
  convert_elements(matrix.values.data(), DType::float32, bytes.data(), dense.dtype,
                   std::ssize(matrix.values));
  write(dense, bytes);
}

Matrix Rig::read(const Operand& dense, int64_t rows) {
  Matrix matrix(rows, dense.columns());
  const auto bytes = read<std::byte>(dense, rows * dense.columns() * size_of(dense.dtype));
  convert_elements(bytes.data(), dense.dtype, matrix.values.data(), DType::float32,
                   std::ssize(matrix.values));
  return matrix;
}

BoundOp Rig::bind_node(const Op& op, const std::vector<Operand>& inputs, const std::vector<Bucket>& buckets) {
  const std::vector<TensorType> types(inputs.begin(), inputs.end());
  std::vector<Sizes> sizes(buckets.size());
  std::ranges::transform(buckets, sizes.begin(),
                         [&](const Bucket& bucket) { return sizes_of(bucket, state_sizes_); });
  Binding binding{op, inputs};
  for (const OutputType& output : op.infer(types)) {
    if (!output.type || output.base_position >= 0) {
      binding.outputs.push_back(output.type ? inputs[output.base_position] : Operand{});
      continue;
    }
    int64_t rows = 0;
    for (const Sizes& bucket : sizes) rows = std::max(rows, bucket.of(output.type.rows()));
    guards_.push_back(from_row(binding.outputs.emplace_back(blank(output.type, rows + 1)), rows));
  }
  if (const int64_t bytes = backend_->workspace_bytes(op, types); bytes > 0) {
    binding.workspace = allocate(bytes);
    // Only the start of a library's large workspace, for speed.
    write({{}, binding.workspace},
          std::vector(std::min<int64_t>(bytes, 4 << 20), blank_byte_of(DType::float32)));
  }
  return {backend_->bind({&binding, 1}, {sizes}).at(0).kernel, binding.outputs, binding};
}

std::vector<Kernel> Rig::bind_group(const std::vector<Binding>& group, const Bucket& bucket) {
  const Launch launch{sizes_of(bucket, state_sizes_)};
  std::vector<Kernel> kernels;
  for (const BoundKernel& bound : backend_->bind(group, {{&launch.sizes, 1}})) {
    if (bound.runs(launch)) kernels.push_back(bound.kernel);
  }
  return kernels;
}

StagedLaunch Rig::stage(const HostStep& step, const Bucket& bucket) {
  const auto place = [&]<typename T>(const Operand& input, const std::vector<T>& part) {
    if (part.size() * sizeof(T) > step_part_bytes) throw Error("the step is too large for the rig");
    if (!part.empty()) write(input, part);
  };
  const auto rows = static_cast<int32_t>(step.rows.size());
  const StepCounts counts{static_cast<int32_t>(step.token_ids.size()),
                          static_cast<int32_t>(step.sequences.size()), rows,
                          step.sampling_held_back ? 0 : rows};
  place(step_.counts, std::vector{counts});
  place(step_.sequences, step.sequences);
  place(step_.token_ids, step.token_ids);
  place(step_.rows, step.rows);
  place(step_.new_pages, step.new_pages);
  place(step_.logits_processing, step.logits_processing);
  place(attention_plan_, step.attention_plan);
  return {{sizes_of(bucket, state_sizes_)}, bucket};
}

StagedLaunch Rig::stage_one_sequence(int32_t tokens) {
  return stage({.sequences = {{.token_count = tokens}}, .token_ids = std::vector<int32_t>(tokens)},
               bucket_of(tokens));
}

void Rig::finish() {
  const std::unique_ptr<Event> event = backend_->make_event();
  event->record();
  event->wait();
  for (const Operand& guard : std::exchange(guards_, {})) {
    const auto bytes = read<std::byte>(guard, guard.columns() * size_of(guard.dtype));
    if (std::ranges::count(bytes, blank_byte_of(guard.dtype)) != std::ssize(bytes)) {
      throw Error("a kernel wrote past the end of its output");
    }
  }
}

void Rig::run(const BoundOp& op, const Launch& launch) {
  op.kernel(launch);
  finish();
}

}  // namespace infer_dist::kernels
