#include "kernels/tensor/pointwise_loop.h"

#include <algorithm>
#include <array>

#include "core/ir/operands.h"

namespace infer_dist::kernels {

PointwiseLoop::PointwiseLoop(const TensorArgs<op::Pointwise>& args)
    : elements(args.out.y.elements()),
      steps(static_cast<int32_t>(args.op.program.size())),
      output(args.out.y.data) {
  std::ranges::copy(args.op.program, program);
  const std::vector<StridedView> views = list_operands<StridedView>(args.in);
  const StridedView& y = args.out.y;
  for (int32_t axis = 0; axis < y.axes; ++axis) {
    if (y.shape[axis] == 1) continue;
    bool continues = axes > 0;
    for (size_t at = 0; continues && at < views.size(); ++at)
      continues = inputs[at].strides[axes - 1] == views[at].strides[axis] * y.shape[axis];
    if (!continues) shape[axes++] = 1;
    shape[axes - 1] *= y.shape[axis];
    for (size_t at = 0; at < views.size(); ++at) inputs[at].strides[axes - 1] = views[at].strides[axis];
  }
  if (axes == 0) shape[axes++] = 1;
  for (size_t at = 0; at < views.size(); ++at) inputs[at].data = views[at].data;
}

op::Pointwise activation_program(ActivationFunction function, DType dtype) {
  constexpr std::array codes = {Opcode::silu, Opcode::gelu, Opcode::gelu_tanh, Opcode::relu};
  return op::Pointwise::single(codes.at(static_cast<size_t>(function)), {dtype});
}

}  // namespace infer_dist::kernels
