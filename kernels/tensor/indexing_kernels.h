#pragma once

#include "core/ir/operands.h"
#include "core/ops/tensor/indexing.h"
#include "kernels/tensor/arithmetic.h"
#include "kernels/tensor/strided.h"

// Concat, Gather and Scatter, for both backends. A backend's `for_each_element(context, count, task)` calls
// the task with each index below `count`, in any order.

namespace infer_dist::kernels {

struct CopyTask {
  StridedView from;
  StridedView to;
  int64_t bytes;

  INFER_DIST_HOST_DEVICE_INLINE void operator()(int64_t index) const {
    move_word(element_address(to, offset_of(to, index)), element_address(from, offset_of(from, index)),
              bytes);
  }
};

template <typename Context>
void copy_strided(const Context& context, const StridedView& from, const StridedView& to) {
  const int64_t count = elements_per_word(from, to);
  for_each_element(context, to.elements() / count,
                   CopyTask{every_nth(from, count), every_nth(to, count), count * size_of(to.dtype)});
}

template <typename Context>
void concat_kernel(const Context& context, const TensorArgs<op::Concat>& args) {
  StridedView part = args.out.y;
  const int32_t axis = args.op.axis;
  for (const StridedView& input : list_operands<StridedView>(args.in)) {
    if (!input) break;
    part.shape[axis] = input.shape[axis];
    copy_strided(context, input, part);
    part.data = element_address(part, part.shape[axis] * part.strides[axis]);
  }
}

// A tensor that is addressed through a tensor of indices along one axis.
struct IndexedView {
  StridedView view;  // with the indices' shape, and a stride of 0 along the axis
  StridedView indices;
  int64_t length;  // of the axis
  int64_t stride;

  IndexedView(const StridedView& tensor, const StridedView& given, int32_t axis)
      : view(tensor), indices(given), length(tensor.shape[axis]), stride(tensor.strides[axis]) {
    for (int32_t each = 0; each < view.axes; ++each) view.shape[each] = indices.shape[each];
    view.strides[axis] = 0;
  }

  // Sets `offset` to the element that the `at`th index names, and returns whether there is one.
  INFER_DIST_HOST_DEVICE_INLINE bool find(int64_t at, int64_t& offset) const {
    const int64_t index = load_scalar(indices.data, indices.dtype, offset_of(indices, at)).integer;
    if (index < -length || index >= length) return false;
    offset = offset_of(view, at) + (index < 0 ? index + length : index) * stride;
    return true;
  }
};

struct GatherTask {
  IndexedView x;
  StridedView y;
  int64_t count;  // elements in a word

  INFER_DIST_HOST_DEVICE_INLINE void operator()(int64_t index) const {
    int64_t offset = 0;
    const void* from = x.find(index, offset) ? element_address(x.view, offset) : nullptr;
    move_word(element_address(y, index * count), from, count * size_of(y.dtype));
  }
};

template <typename Context>
void gather_kernel(const Context& context, const TensorArgs<op::Gather>& args) {
  const auto& [x, indices] = args.in;
  // An embedding lookup moves whole rows, which all share an index.
  const bool moves_rows = args.op.axis + 1 < x.axes && indices.strides[x.axes - 1] == 0;
  const int64_t count = moves_rows ? elements_per_word(x, args.out.y) : 1;
  for_each_element(
      context, args.out.y.elements() / count,
      GatherTask{{every_nth(x, count), every_nth(indices, count), args.op.axis}, args.out.y, count});
}

// Updates collide only along the axis. A task therefore applies all `run` updates of one line along it, in
// order, and needs no atomics. Without a reduction ONNX forbids collisions, and `run` is 1.
struct ScatterTask {
  IndexedView y;
  StridedView updates;
  Opcode combine;
  int64_t run;
  int64_t inner;  // the elements of the updates after the axis

  INFER_DIST_HOST_DEVICE_INLINE void operator()(int64_t line) const {
    for (int64_t step = 0; step < run; ++step) {
      const int64_t at = (line / inner * run + step) * inner + line % inner;
      int64_t offset = 0;
      if (!y.find(at, offset)) continue;
      void* target = element_address(y.view, offset);
      const void* update = element_address(updates, offset_of(updates, at));
      const DType dtype = updates.dtype;
      if (combine == Opcode::load) {
        move_word(target, update, size_of(dtype));
      } else {
        store_scalar(target, dtype, 0,
                     apply_opcode(combine, dtype, dtype, load_scalar(target, dtype, 0),
                                  load_scalar(update, dtype, 0)));
      }
    }
  }
};

template <typename Context>
void scatter_kernel(const Context& context, const TensorArgs<op::Scatter>& args) {
  const auto& [x, indices, updates] = args.in;
  const int32_t axis = args.op.axis;
  if (!args.op.in_place) copy_strided(context, x, args.out.y);
  if (updates.elements() == 0) return;
  const int64_t run = args.op.combine == Opcode::load ? 1 : updates.shape[axis];
  int64_t inner = 1;
  for (int32_t later = axis + 1; later < updates.axes; ++later) inner *= updates.shape[later];
  for_each_element(context, updates.elements() / run,
                   ScatterTask{{args.out.y, indices, axis}, updates, args.op.combine, run, inner});
}

}  // namespace infer_dist::kernels
