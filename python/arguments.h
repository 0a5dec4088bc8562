#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "kernels/attention/tensors.h"

namespace infer_dist {

// How a Python array's axes become those of a view.
struct ArrayForm {
  int axes = 4;              // of the view
  bool packed = false;       // the array lacks the first
  bool heads_first = false;  // the array has axes 1 and 2 in the other order
  bool broadcast = false;    // the array may lack any number of leading axes
  bool written = false;
  std::optional<int> joined;  // the array has two axes for this one
  const char* advice = "";    // ends the message about a wrong number of axes

  ArrayForm output(int output_axes = 4) const {
    return {output_axes, packed, heads_first, false, true, joined, advice};
  }
};

// Integers on the host, row by row. Short rows are filled with -1.
struct HostIntegers {
  std::vector<int32_t> values;
  int64_t rows = 0;
  int64_t columns = 1;
};

// The keyword arguments of one call. What is wrong with one is an InputError that names it. Views stay valid
// while this object lives.
class Arguments {
 public:
  // `gpu` is where tensors have to lie; none is the CPU.
  Arguments(nanobind::dict values, std::optional<int> gpu) : values_(std::move(values)), gpu_(gpu) {}

  bool has(const char* name) const { return values_.contains(name); }
  bool is_array(const char* name) const;
  bool is_integer(const char* name) const {
    return has(name) && !is_array(name) && PyIndex_Check(nanobind::object(values_[name]).ptr());
  }
  int axes_of(const char* name);

  // These give an absent view, or the fallback, for an argument that was left out.
  TensorView tensor(const char* name, const ArrayForm& form);
  AttentionScale scale(const char* name);
  float number(const char* name, float fallback) const;
  int32_t count(const char* name, int32_t fallback) const;
  uint64_t bits(const char* name) const;

  std::string text(const char* name) const;
  // Its place among the choices.
  size_t choice(const char* name, std::span<const char* const> choices) const;
  // Of 1 or 2 axes.
  HostIntegers integers(const char* name, int axes);

 private:
  using Array = nanobind::ndarray<nanobind::ro>;

  const Array& array(const char* name);

  nanobind::dict values_;
  std::optional<int> gpu_;
  std::vector<std::pair<std::string_view, Array>> arrays_;  // a capsule can be opened only once
};

}  // namespace infer_dist
