#pragma once

#include "kernels/attention/checked/needs.h"
#include "kernels/attention/checked/platform.h"

namespace infer_dist::kernels {

// Chainable checks on one tensor argument. A failed check throws an InputError that names the tensor. Except
// for `required`, the checks pass for an absent tensor.
class TensorArgument {
 public:
  // Checks the shape, strides, alignment and device of a view with `axes` axes. A view with no elements
  // counts as given even if its data is null.
  TensorArgument(const char* name, TensorView& view, int axes, const AttentionPlatform& platform,
                 TensorLimits& limits);

  bool given() const { return view_.present() || empty_; }

  TensorArgument& required();
  TensorArgument& of_type(DType dtype);
  TensorArgument& of_float_type(bool or_float8 = false);
  // For outputs: no two elements may share an address.
  TensorArgument& written();

  // The axis must have this length. `unit` names what it counts, for the message.
  TensorArgument& has(int axis, int64_t length, const char* unit);
  // Records in the limits that a plan's `need` may be at most the axis's length times `each`.
  TensorArgument& holds(int axis, Need need, int64_t each = 1);
  // Like `has` and `holds`, but an axis of length 1 is broadcast: it passes, and its stride is set to 0.
  TensorArgument& has_or_repeats(int axis, int64_t length, const char* unit);
  TensorArgument& holds_or_repeats(int axis, Need need);

  // Refuses only overlaps that are certain: the tensors start at the same address, or both are dense.
  // Interleaved views pass.
  TensorArgument& apart_from(const char* other_name, const TensorView& other);

 private:
  const char* name_;
  TensorView& view_;
  TensorLimits& limits_;
  bool empty_;
};

bool is_empty(const TensorView& view);

}  // namespace infer_dist::kernels
