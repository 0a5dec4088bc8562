#pragma once

#include "kernels/attention/checked/needs.h"
#include "kernels/attention/checked/platform.h"

namespace infer_dist {

// One tensor of a call, with the checks that its role asks for. Each throws an InputError that names it, and
// does nothing for a tensor that is absent.
class TensorArgument {
 public:
  // The view has `axes` axes. One without elements counts as given, even if its data is null.
  TensorArgument(const char* name, TensorView& view, int axes, const AttentionPlatform& platform,
                 TensorLimits& limits);

  bool given() const { return view_.present() || empty_; }

  TensorArgument& required();
  TensorArgument& of_type(DType dtype);
  TensorArgument& of_float_type(bool or_float8 = false);
  // No two of its elements may share an address.
  TensorArgument& written();

  // `unit` says what the axis counts.
  TensorArgument& has(int axis, int64_t length, const char* unit);
  // The plan has to fit the axis, of which each element serves `each`.
  TensorArgument& holds(int axis, Need need, int64_t each = 1);
  // Likewise, but a length of 1 serves any, and gets a stride of 0.
  TensorArgument& has_or_repeats(int axis, int64_t length, const char* unit);
  TensorArgument& holds_or_repeats(int axis, Need need);

  // Finds the overlaps that are certain: of tensors that begin at one address, or that have no gaps.
  TensorArgument& apart_from(const char* other_name, const TensorView& other);

 private:
  const char* name_;
  TensorView& view_;
  TensorLimits& limits_;
  bool empty_;
};

bool is_empty(const TensorView& view);

}  // namespace infer_dist
