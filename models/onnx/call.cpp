#include "models/onnx/call.h"

#include <algorithm>

#include "core/base/format.h"
#include "core/passes/tensor/fold_constants.h"

namespace infer_dist::models {

Tensor OnnxCall::input(size_t at) {
  const Tensor value = optional_input(at);
  if (!value) throw Error("input {} is missing", at);
  return value;
}

Tensor OnnxCall::optional_input(size_t at) {
  read_inputs_.insert(at);
  return at < inputs_.size() ? inputs_[at] : Tensor();
}

std::vector<Tensor> OnnxCall::all_inputs() {
  std::vector<Tensor> all = {input(0)};
  while (all.size() < inputs_.size()) all.push_back(input(all.size()));
  return all;
}

const OnnxAttribute* OnnxCall::find(std::string_view name) {
  const auto found = node_.attributes.find(name);
  if (found == node_.attributes.end()) return nullptr;
  read_attributes_.insert(found->first);
  return &found->second;
}

template <typename T>
T OnnxCall::attribute(std::string_view name, std::optional<T> OnnxAttribute::* field,
                      std::optional<T> otherwise) {
  const OnnxAttribute* given = find(name);
  if (given != nullptr) otherwise = given->*field;
  if (!otherwise)
    throw Error("its attribute {} {}", name, given != nullptr ? "has the wrong type" : "is missing");
  return *std::move(otherwise);
}

int64_t OnnxCall::integer(std::string_view name, std::optional<int64_t> otherwise) {
  const Extents values = integers(name, otherwise ? std::optional(Extents{*otherwise}) : std::nullopt);
  if (values.size() != 1) throw Error("its attribute {} must be one integer", name);
  return values[0];
}

Extents OnnxCall::integers(std::string_view name, std::optional<Extents> otherwise) {
  return attribute(name, &OnnxAttribute::integers, std::move(otherwise));
}

float OnnxCall::real(std::string_view name, std::optional<float> otherwise) {
  if (otherwise && !has(name)) return *otherwise;
  const std::vector<float> values = reals(name);
  if (values.size() != 1) throw Error("its attribute {} must be one float", name);
  return values[0];
}

std::vector<float> OnnxCall::reals(std::string_view name) {
  return attribute(name, &OnnxAttribute::floats, {});
}

std::string OnnxCall::text(std::string_view name, std::optional<std::string> otherwise) {
  return attribute(name, &OnnxAttribute::text, std::move(otherwise));
}

std::string OnnxCall::choice(std::string_view name, std::initializer_list<std::string_view> options) {
  std::string given = text(name, std::string(*options.begin()));
  if (std::ranges::count(options, given) == 0) throw Error("its {} {} is not supported", name, quote(given));
  return given;
}

HostTensor OnnxCall::tensor(std::string_view name) { return attribute(name, &OnnxAttribute::tensor, {}); }

HostTensor OnnxCall::evaluate(const Tensor& value) const {
  constexpr int64_t largest_shape_input = 64;
  std::set<std::string> inputs;
  for (const ValueId id : ancestors_of(value.graph(), value.id())) {
    const Value& source = graph().value(id);
    const int64_t elements = source.type.elements({});
    if (source.storage == Storage::input) inputs.insert(source.name);
    const bool is_data = source.storage == Storage::input
                             ? source.type.shape.size() > 1 || elements > largest_shape_input
                             : source.producer != no_node && graph().node(source.producer).op.is_collective();
    if (is_data)
      throw Error("its shape depends on the data in {}, which is not supported", quote(source.name));
    if (elements > largest_onnx_table)
      throw Error("its shape is computed from a tensor of {} elements", elements);
  }
  if (!inputs.empty()) throw NeedsInputValues(std::move(inputs));
  return state_.evaluate(graph(), value.id());
}

int64_t OnnxCall::evaluate_integer(const Tensor& value) const {
  if (value.elements() != 1) throw Error("an input must be one number, but is {}", describe(value.type()));
  return evaluate(value).integers()[0];
}

std::optional<Extents> OnnxCall::listed(std::string_view attribute, size_t at) {
  if (has(attribute)) return integers(attribute);
  const Tensor given = optional_input(at);
  return given ? std::optional(evaluate(given).integers()) : std::nullopt;
}

void OnnxCall::check_indices(const Tensor& indices, int64_t length, bool counts_from_end,
                             const char* message) {
  if (!is_integer(indices.dtype())) throw Error("its indices are {}, not integers", name_of(indices.dtype()));
  if (indices.elements() == 0) return;
  Tensor all = indices.unexpanded();
  if (!counts_from_end) {
    all = all.cast(DType::int64);
    all = where(less_than(all, all.scalar(0)), all + static_cast<double>(-length), all);
  }
  const Tensor farthest = all.reduce(ReduceKind::farthest_index, all_axes(all.axes()));
  IndexCheck check{node_.name, length, counts_from_end, message};
  if (farthest.is_foldable()) return check.require_valid(evaluate_integer(farthest));
  state_.checks.push_back(std::move(check));
  state_.farthest_indices.push_back(farthest);
}

Tensor OnnxCall::arange(int64_t count) const {
  if (count < 0 || count > largest_onnx_table)
    throw Error("it needs a table of {} indices, and the limit is {}", count, largest_onnx_table);
  return Tensor::integers(graph(), all_axes(count));
}

void OnnxCall::require_all_read() const {
  for (const auto& [name, value] : node_.attributes) {
    if (!read_attributes_.contains(name)) throw Error("its attribute {} is not supported", quote(name));
  }
  for (size_t at = 0; at < inputs_.size(); ++at) {
    if (inputs_[at] && !read_inputs_.contains(at)) throw Error("its input {} is not supported", at);
  }
}

}  // namespace infer_dist::models
