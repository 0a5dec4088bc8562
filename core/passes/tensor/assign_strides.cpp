#include "core/passes/tensor/assign_strides.h"

#include <algorithm>

#include "core/ops/tensor/dense_attention.h"
#include "core/ops/tensor/matmul.h"
#include "core/ops/tensor/views.h"
#include "core/ops/tensor/windows.h"
#include "core/passes/tensor/rewriter.h"

namespace infer_dist {
namespace {

// Where a tensor of the new graph lies.
struct Placed {
  Tensor base;
  op::Strided view;

  explicit Placed(const Tensor& tensor) : base(tensor) {
    Graph& graph = tensor.graph();
    if (const auto strided = graph.match_producer<op::Strided>(tensor.id())) {
      base = Tensor(graph, strided->in.x);
      view = strided->op;
      return;
    }
    // An op that works in place keeps its input's strides.
    const ValueId updated = graph.value(tensor.id()).base;
    view.shape = tensor.shape();
    view.strides =
        updated != no_value ? Placed(Tensor(graph, updated)).view.strides : dense_strides(view.shape);
  }

  // The stride of an axis of length 1 means nothing. It is set as in a dense tensor, so that one can be
  // recognised.
  Tensor emit() {
    for (size_t axis = view.shape.size(); axis-- > 0;) {
      if (view.shape[axis] == 1)
        view.strides[axis] = axis + 1 < view.shape.size() ? view.strides[axis + 1] * view.shape[axis + 1] : 1;
    }
    return apply_op(view, {base});
  }
};

// Libraries also want 16-byte alignment.
Tensor made_dense(const Tensor& x) {
  const op::Strided view = Placed(x).view;
  const bool is_dense =
      view.strides == dense_strides(view.shape) && view.offset * size_of(x.dtype()) % 16 == 0;
  return is_dense ? x : x.copy();
}

// A constant gets memory only if a node reads it.
Tensor dense_output(const Tensor& x) {
  return x.graph().value(x.id()).storage == Storage::constant ? x.copy() : made_dense(x);
}

Tensor reshaped_view(const Tensor& x, const Extents& shape) {
  Placed placed(x);
  if (shape == placed.view.shape) return x;
  const std::optional<Extents> strides = reshaped_strides(placed.view.shape, placed.view.strides, shape);
  if (!strides) return reshaped_view(x.copy(), shape);
  placed.view.shape = shape;
  placed.view.strides = *strides;
  return placed.emit();
}

Tensor strided_view(const Op& op, const Tensor& x) {
  if (op.is<op::Reshape>()) return reshaped_view(x, op.as<op::Reshape>().shape);
  Placed placed(x);
  op::Strided& view = placed.view;
  if (op.is<op::Transpose>()) {
    view.shape = permuted(view.shape, op.as<op::Transpose>().order);
    view.strides = permuted(view.strides, op.as<op::Transpose>().order);
  } else if (op.is<op::SteppedSlice>()) {
    const auto& slice = op.as<op::SteppedSlice>();
    view.offset += slice.start * view.strides[slice.axis];
    view.strides[slice.axis] *= slice.step;
    view.shape[slice.axis] = slice.count;
  } else {
    for (size_t axis = 0; axis < view.shape.size(); ++axis) {
      if (view.shape[axis] == 1) view.strides[axis] = 0;
    }
    view.shape = op.as<op::Expand>().shape;
  }
  return placed.emit();
}

// x as `count` matrices in a layout that BLAS can read.
Tensor blas_matrices(const Tensor& x, int64_t count) {
  const int64_t columns = x.size(-1);
  const int64_t rows = x.elements() / columns / count;
  const Tensor matrices = reshaped_view(x, {count, rows, columns});
  const Extents strides = Placed(matrices).view.strides;
  const bool is_readable = strides[0] >= 0 && ((strides[2] == 1 && strides[1] >= columns) ||
                                               (strides[1] == 1 && strides[2] >= rows));
  return is_readable ? matrices : matrices.copy();
}

Tensor place_node(Rewriter& r, const Node& node) {
  std::vector<Tensor> inputs = r.inputs_of(node);
  if (node.op.is_view()) return strided_view(node.op, inputs[0]);
  if (const auto product = node.match<op::MatMul>()) {
    const int64_t count = inputs[1].elements() / inputs[1].size(-1) / inputs[1].size(-2);
    const Tensor y = apply_op(product->op, {blas_matrices(inputs[0], count), blas_matrices(inputs[1], count),
                                            inputs[2] ? made_dense(inputs[2]) : Tensor()});
    return reshaped_view(y, extents_of(r.old().type(product->out.y)));
  }
  for (size_t at = 0; at < inputs.size(); ++at) {
    Tensor& input = inputs[at];
    if (!input) continue;
    if (node.op.is_collective() || node.op.is<op::Convolution, op::Pool>()) input = made_dense(input);
    if (node.op.is<op::DenseAttention>()) {
      const Extents strides = Placed(input).view.strides;
      if (std::ranges::min(strides) < 0 || (at < 3 && strides.back() != 1)) input = input.copy();
    }
  }
  return r.copy(node, inputs);
}

}  // namespace

std::optional<Extents> reshaped_strides(const Extents& shape, const Extents& strides, const Extents& to) {
  Extents result(to.size(), 1);
  // From the innermost axis outwards, the old axes form runs in which the elements are evenly spaced. Each
  // new axis must divide what is left of one run.
  auto axis = std::ssize(shape);
  int64_t left = 1;
  int64_t stride = 1;
  for (size_t target = to.size(); target-- > 0;) {
    while (left % to[target] != 0) {
      if (shape[--axis] == 1) continue;
      if (left == 1) stride = strides[axis];
      if (strides[axis] != stride * left) return std::nullopt;
      left *= shape[axis];
    }
    result[target] = stride;
    stride *= to[target];
    left /= to[target];
  }
  return result;
}

void assign_strides(Graph& graph) {
  rewrite(graph, {}, place_node, {.visits_foldable = true, .finish = dense_output});
}

}  // namespace infer_dist
