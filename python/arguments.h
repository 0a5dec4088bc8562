#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "kernels/attention/tensors.h"

namespace infer_dist {

// How a Python array's axes map to those of a TensorView.
struct ArrayForm {
  int axes = 4;              // how many axes the view has
  bool packed = false;       // the array has no batch axis
  bool heads_first = false;  // HND layout: the array has axes 1 and 2 swapped
  bool broadcast = false;    // the array may lack any number of leading axes
  bool written = false;
  std::optional<int> joined;  // the view's axis that is made by flattening two axes of the array
  const char* advice = "";    // appended to the error about a wrong number of axes

  ArrayForm output(int output_axes = 4) const {
    return {output_axes, packed, heads_first, false, true, joined, advice};
  }
};

// A row-major matrix of integers on the host. Short rows of a nested list are padded with -1.
struct HostIntegers {
  std::vector<int32_t> values;
  int64_t rows = 0;
  int64_t columns = 1;
};

// Converts and checks the keyword arguments of one call. A bad argument throws an InputError that names it.
// The views that it returns are valid while this object lives.
class Arguments {
 public:
  // `gpu` is the device that tensors must be on. Empty means the CPU.
  Arguments(nanobind::dict values, std::optional<int> gpu) : values_(std::move(values)), gpu_(gpu) {}

  bool has(const char* name) const { return values_.contains(name); }
  bool is_array(const char* name) const;
  bool is_integer(const char* name) const {
    return has(name) && !is_array(name) && PyIndex_Check(nanobind::object(values_[name]).ptr());
  }
  int axes_of(const char* name);

  // For an argument that was left out, these return an absent view or the default value.
  TensorView tensor(const char* name, const ArrayForm& form);
  AttentionScale scale(const char* name);
  float number(const char* name, float fallback) const;
  int32_t count(const char* name, int32_t fallback) const;
  uint64_t bits(const char* name) const;

  std::string text(const char* name) const;
  // The index of the argument's value in `choices`.
  size_t choice(const char* name, std::span<const char* const> choices) const;
  // Reads a list or a host array, with 1 or 2 axes.
  HostIntegers integers(const char* name, int axes);

 private:
  using Array = nanobind::ndarray<nanobind::ro>;

  const Array& array(const char* name);

  nanobind::dict values_;
  std::optional<int> gpu_;
  // Cached, since a DLPack capsule can be consumed only once.
  std::vector<std::pair<std::string_view, Array>> arrays_;
};

}  // namespace infer_dist
