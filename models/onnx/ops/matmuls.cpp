// MatMul, Gemm and Einsum.

#include <algorithm>
#include <cctype>
#include <cmath>

#include "core/base/format.h"
#include "models/onnx/lowerings.h"

namespace infer_dist::models {
namespace {

OnnxResults lower_gemm(OnnxCall& call) {
  const double alpha = call.real("alpha", 1);
  const double beta = call.real("beta", 1);
  const DType dtype = call.input(0).dtype();
  if (!is_float(dtype) && (alpha != std::trunc(alpha) || beta != std::trunc(beta)))
    throw Error("with integers, an alpha or beta that is not whole is not supported");
  // In float16, the product could overflow before alpha has scaled it down.
  const auto widened = [&](const Tensor& x) {
    return x.dtype() == DType::float16 && alpha != 1 ? x.cast(DType::float32) : x;
  };
  const auto operand = [&](size_t at, const char* flag) {
    const Tensor x = widened(call.input(at));
    return call.flag(flag) && x.axes() > 1 ? x.move_axis(-1, -2) : x;
  };
  const Tensor scaled = matmul(operand(0, "transA"), operand(1, "transB")) * alpha;
  const Tensor addend = call.optional_input(2);
  return (addend && beta != 0 ? scaled + (widened(addend) * beta).expand(scaled.shape()) : scaled)
      .cast(dtype);
}

// An operand of an einsum, with a letter for each axis. The axes of an ellipsis have digits, counted from its
// end.
struct EinsumTerm {
  Tensor tensor;
  std::string labels;

  bool has(char label) const { return labels.find(label) != std::string::npos; }
  int64_t axis(char label) const { return static_cast<int64_t>(labels.find(label)); }

  Extents sizes(const std::string& of) const {
    Extents result;
    for (const char label : of) result.push_back(tensor.size(axis(label)));
    return result;
  }
  Tensor arranged(const std::string& order) const {
    Extents axes;
    for (const char label : order) axes.push_back(axis(label));
    return tensor.transpose(axes);
  }

  // Takes the diagonal wherever a label is repeated, and sums over the labels that are not `needed`.
  void reduce_to(const std::string& needed) {
    for (int64_t at = std::ssize(labels) - 1; at >= 0; --at) {
      const int64_t first = axis(labels[at]);
      if (first == at && needed.find(labels[at]) != std::string::npos) continue;
      Extents shape = tensor.shape();
      shape.erase(shape.begin() + at);
      if (first == at) {
        tensor = tensor.reduce(ReduceKind::sum, {at}).reshape(shape);
      } else {
        const int64_t length = tensor.size(at);
        if (tensor.size(first) != length) throw Error("the axes of label {} differ in length", labels[at]);
        tensor = tensor.move_axis(at, first)
                     .reshape(with_extent(shape, first, length * length))
                     .slice(first, 0, length, length + 1);
      }
      labels.erase(at, 1);
    }
  }
};

std::string expand_ellipsis(std::string term, int64_t axes) {
  const size_t at = term.find("...");
  if (at != std::string::npos) term.erase(at, 3);
  if (!std::ranges::all_of(term, [](unsigned char letter) { return std::isalpha(letter) != 0; }))
    throw Error("its equation has the term {}", quote(term));
  for (char digit = '0'; at != std::string::npos && std::ssize(term) < axes; ++digit)
    term.insert(at, 1, digit);
  return term;
}

// Multiplies two terms as one batched matmul, and sums over the shared labels that are not `needed`.
EinsumTerm contract(EinsumTerm left, EinsumTerm right, const std::string& needed) {
  left.reduce_to(needed + right.labels);
  right.reduce_to(needed + left.labels);
  std::string batch, rows, columns, summed;
  for (const char label : left.labels)
    (!right.has(label) ? rows : needed.find(label) != std::string::npos ? batch : summed) += label;
  for (const char label : right.labels) columns.append(left.has(label) ? 0 : 1, label);

  const Extents batch_shape = broadcast_shapes(left.sizes(batch), right.sizes(batch));
  const Extents summed_shape = broadcast_shapes(left.sizes(summed), right.sizes(summed));
  const auto joined = [&](const Extents& middle, const Extents& last) {
    Extents shape = batch_shape;
    for (const Extents* part : {&middle, &last}) shape.insert(shape.end(), part->begin(), part->end());
    return shape;
  };
  const auto matrices = [&](const Tensor& x, const Extents& first, const Extents& second) {
    return x.expand(joined(first, second)).reshape(joined({count_elements(first)}, {count_elements(second)}));
  };
  const Tensor product =
      matmul(matrices(left.arranged(batch + rows + summed), left.sizes(rows), summed_shape),
             matrices(right.arranged(batch + summed + columns), summed_shape, right.sizes(columns)));
  return {product.reshape(joined(left.sizes(rows), right.sizes(columns))), batch + rows + columns};
}

OnnxResults lower_einsum(OnnxCall& call) {
  std::string equation = call.text("equation");
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  std::string rest = equation.substr(0, arrow) + ",";
  std::vector<EinsumTerm> terms;
  std::string all;
  for (const Tensor& input : call.all_inputs()) {
    const size_t comma = rest.find(',');
    terms.push_back({input, expand_ellipsis(rest.substr(0, comma), input.axes())});
    if (comma == std::string::npos || std::ssize(terms.back().labels) != input.axes())
      throw Error("its equation {} does not fit its inputs", quote(equation));
    all += terms.back().labels;
    rest.erase(0, comma + 1);
  }
  if (!rest.empty()) throw Error("its equation {} has more terms than it has inputs", quote(equation));

  // Without an arrow, the result has the ellipsis, and then the labels that occur once, in ASCII order.
  std::string result = arrow != std::string::npos ? equation.substr(arrow + 2) : "...";
  for (char label = 'A'; label <= 'z' && arrow == std::string::npos; ++label)
    result.append(std::ranges::count(all, label) == 1 ? 1 : 0, label);
  int64_t ellipsis_axes = 0;
  while (all.find(static_cast<char>('0' + ellipsis_axes)) != std::string::npos) ++ellipsis_axes;
  result = expand_ellipsis(result, std::ssize(result) - 3 + ellipsis_axes);

  EinsumTerm product = terms[0];
  for (size_t next = 1; next < terms.size(); ++next) {
    std::string needed = result;
    for (const EinsumTerm& later : std::span(terms).subspan(next + 1)) needed += later.labels;
    product = contract(product, terms[next], needed);
  }
  product.reduce_to(result);
  if (!std::ranges::is_permutation(result, product.labels))
    throw Error("its equation {} has a wrong result", quote(equation));
  return product.arranged(result);
}

}  // namespace

void add_matmul_lowerings(OnnxLowerings& table) {
  table["Einsum"] = lower_einsum;
  table["Gemm"] = lower_gemm;
  table["MatMul"] = [](OnnxCall& call) { return matmul(call.input(0), call.input(1)); };
}

}  // namespace infer_dist::models
