#pragma once

#include <initializer_list>
#include <optional>
#include <set>
#include <string_view>
#include <vector>

#include "core/ops/tensor/tensor.h"
#include "core/program/args.h"
#include "models/onnx/import.h"

namespace infer_dist::models {

// What the nodes of one import share.
struct OnnxImportState {
  const OnnxRequest& request;
  const Evaluator& evaluate;
  Graph graph;
  std::vector<IndexCheck> checks;
  std::vector<Tensor> farthest_indices;  // one for each check

  // The type in which values of the model's `dtype` are computed; see OnnxRequest::dtype.
  DType computed_dtype(DType dtype) const {
    return is_float(dtype) && request.dtype && request.dtype != dtype ? DType::float32 : dtype;
  }
  Tensor widened(const Tensor& value) const { return value.cast(computed_dtype(value.dtype())); }
};

// One node, as its lowering sees it. It notes which inputs and attributes are read. The importer refuses a
// node that has others, since they would change its meaning in a way that we do not know.
class OnnxCall {
 public:
  OnnxCall(const OnnxNode& node, std::vector<Tensor> inputs, OnnxImportState& state)
      : node_(node), inputs_(std::move(inputs)), state_(state) {}

  int64_t opset() const { return node_.opset; }
  Graph& graph() const { return state_.graph; }
  const OnnxImportState& state() const { return state_; }
  size_t output_count() const { return node_.outputs.size(); }
  bool wants_output(size_t at) const { return at < output_count() && !node_.outputs[at].empty(); }

  Tensor input(size_t at);
  Tensor optional_input(size_t at);
  std::vector<Tensor> all_inputs();

  // Attributes. Without `otherwise`, one is required.
  bool has(std::string_view name) const { return node_.attributes.contains(name); }
  int64_t integer(std::string_view name, std::optional<int64_t> otherwise = {});
  bool flag(std::string_view name, bool otherwise = false) { return integer(name, otherwise ? 1 : 0) != 0; }
  Extents integers(std::string_view name, std::optional<Extents> otherwise = {});
  float real(std::string_view name, std::optional<float> otherwise = {});
  std::vector<float> reals(std::string_view name);
  std::string text(std::string_view name, std::optional<std::string> otherwise = {});
  // One of `options`, of which the first is the default.
  std::string choice(std::string_view name, std::initializer_list<std::string_view> options);
  HostTensor tensor(std::string_view name);
  DType dtype(std::string_view name) { return state_.computed_dtype(onnx_dtype(integer(name))); }
  void ignore(std::string_view name) { find(name); }

  // The elements of a tensor that decides a shape. Throws if they depend on the data.
  HostTensor evaluate(const Tensor& value) const;
  int64_t evaluate_integer(const Tensor& value) const;
  // A list that older opsets give as an attribute, and newer ones as an input.
  std::optional<Extents> listed(std::string_view attribute, size_t at);

  // Has indices into an axis of this length checked: now if they are constants, and otherwise in each run.
  void check_indices(const Tensor& indices, int64_t length, bool counts_from_end = true,
                     const char* message = nullptr);

  // The int64 vector 0, 1, 2 and so on.
  Tensor arange(int64_t count) const;
  void require_all_read() const;

 private:
  const OnnxAttribute* find(std::string_view name);
  template <typename T>
  T attribute(std::string_view name, std::optional<T> OnnxAttribute::* field, std::optional<T> otherwise);

  const OnnxNode& node_;
  std::vector<Tensor> inputs_;
  OnnxImportState& state_;
  std::set<size_t> read_inputs_;
  std::set<std::string_view> read_attributes_;
};

// Tables of indices and weights that the importer computes have at most this many elements.
constexpr int64_t largest_onnx_table = int64_t{1} << 24;

}  // namespace infer_dist::models
