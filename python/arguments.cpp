#include "python/arguments.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "core/base/error.h"
#include "infer_dist/attention.h"

namespace infer_dist {
namespace {

namespace nb = nanobind;

std::string shown(nb::handle value) { return nb::repr(value).c_str(); }

std::optional<DType> from_dlpack(nb::dlpack::dtype type) {
  struct Known {
    uint8_t code;  // DLPack's DLDataTypeCode
    DType dtype;
  };
  constexpr Known types[] = {{0, DType::int32},        {0, DType::int64},       {1, DType::uint8},
                             {2, DType::float32},      {2, DType::float16},     {4, DType::bfloat16},
                             {10, DType::float8_e4m3}, {12, DType::float8_e5m2}};
  for (const Known& known : types) {
    if (type.code == known.code && type.bits == 8 * size_of(known.dtype) && type.lanes == 1)
      return known.dtype;
  }
  return std::nullopt;
}

std::string device_name(std::optional<int> gpu) { return gpu ? fmt::format("cuda:{}", *gpu) : "the CPU"; }

template <typename Array>
void require_place(const char* name, const Array& array, std::optional<int> wanted) {
  const int kind = array.device_type();
  const bool on_gpu = kind == nb::device::cuda::value || kind == nb::device::cuda_managed::value;
  if (!on_gpu && kind != nb::device::cpu::value && kind != nb::device::cuda_host::value) {
    throw InputError("{} lies on a device that is neither the CPU nor a CUDA GPU", name);
  }
  const std::optional<int> place = on_gpu ? std::optional(array.device_id()) : std::nullopt;
  if (place != wanted)
    throw InputError("{} lies on {}, not on {}", name, device_name(place), device_name(wanted));
}

int32_t narrowed(const char* name, int64_t value) {
  if (!std::in_range<int32_t>(value)) throw InputError("{} holds {}, which overflows int32", name, value);
  return static_cast<int32_t>(value);
}

nb::list listed(const char* name, nb::handle value) {
  if (!nb::isinstance<nb::sequence>(value)) throw InputError("{} holds {}, not a list", name, shown(value));
  return nb::list(value);
}

int32_t list_element(const char* name, nb::handle element) {
  int64_t value = 0;
  if (!nb::try_cast(element, value)) throw InputError("{} holds {}, not an integer", name, shown(element));
  return narrowed(name, value);
}

HostIntegers integers_of_list(const char* name, nb::handle value, int axes) {
  const nb::list list = listed(name, value);
  HostIntegers result{.rows = static_cast<int64_t>(list.size())};
  if (axes == 1) {
    for (const nb::handle element : list) result.values.push_back(list_element(name, element));
    return result;
  }
  std::vector<HostIntegers> rows;
  for (const nb::handle row : list) {
    result.columns = std::max(result.columns, rows.emplace_back(integers_of_list(name, row, 1)).rows);
  }
  result.values.assign(result.rows * result.columns, -1);
  for (int64_t row = 0; row < result.rows; ++row) {
    std::ranges::copy(rows[row].values, result.values.begin() + row * result.columns);
  }
  return result;
}

}  // namespace

bool Arguments::is_array(const char* name) const {
  if (!has(name)) return false;
  const nb::object value = values_[name];
  return PyCapsule_CheckExact(value.ptr()) || nb::hasattr(value, "__dlpack__");
}

const Arguments::Array& Arguments::array(const char* name) {
  for (const auto& [opened, array] : arrays_) {
    if (opened == name) return array;
  }
  Array array;
  if (!is_array(name) || !nb::try_cast(values_[name], array, false)) {
    throw InputError("{} is a {} that DLPack cannot export", name, nb::inst_name(values_[name]).c_str());
  }
  return arrays_.emplace_back(name, std::move(array)).second;
}

int Arguments::axes_of(const char* name) { return static_cast<int>(array(name).ndim()); }

TensorView Arguments::tensor(const char* name, const ArrayForm& form) {
  if (!has(name)) return {};
  const Array& source = array(name);
  require_place(name, source, gpu_);
  const std::optional<DType> dtype = from_dlpack(source.dtype());
  if (!dtype) throw InputError("{} has a dtype that attention has no use for, such as float64 or bool", name);
  const int axes = axes_of(name);
  const int wanted = form.axes - (form.packed ? 1 : 0) + (form.joined ? 1 : 0);
  if (axes > wanted || (axes < wanted && !form.broadcast)) {
    throw InputError("{} has {} axes, not {}{}", name, axes, wanted, form.advice);
  }
  // A capsule comes from PyTorch, whose tensors are always writable, so only other arrays are tested.
  if (nb::ndarray<> writable; form.written && !PyCapsule_CheckExact(nb::object(values_[name]).ptr()) &&
                              !nb::try_cast(values_[name], writable, false)) {
    throw InputError("{} is written, but it is read-only", name);
  }

  TensorView view{.data = const_cast<void*>(source.data()), .dtype = *dtype};
  for (int axis = axes - 1, place = form.axes; axis >= 0; --axis) {
    const auto length = static_cast<int64_t>(source.shape(axis));
    if (axis != form.joined) --place;
    if (view.shape[place] == 1) {
      view.strides[place] = source.stride(axis);
    } else if (source.size() > 0 && length > 1 &&
               source.stride(axis) != view.shape[place] * view.strides[place]) {
      throw InputError("{}'s batch axis cannot be joined to the next: make it contiguous", name);
    }
    view.shape[place] *= length;
  }
  // Libraries give an axis of length 1 an arbitrary stride. Normalise it, or it could rule out the fast
  // kernels.
  for (int axis = form.axes - 1; axis >= 0; --axis) {
    if (view.shape[axis] != 1) continue;
    view.strides[axis] = axis + 1 == form.axes ? 1 : view.shape[axis + 1] * view.strides[axis + 1];
  }
  return form.heads_first ? swap_axes(view, 1, 2) : view;
}

AttentionScale Arguments::scale(const char* name) {
  if (is_array(name)) return {.tensor = tensor(name, {.axes = 2, .broadcast = true})};
  return {.value = number(name, 1)};
}

float Arguments::number(const char* name, float fallback) const {
  double value = fallback;
  if (has(name) && !nb::try_cast(values_[name], value)) throw InputError("{} is not a number", name);
  return static_cast<float>(value);
}

int32_t Arguments::count(const char* name, int32_t fallback) const {
  int32_t value = fallback;
  if (has(name) && (!nb::try_cast(values_[name], value) || value < 0)) {
    throw InputError("{} is {}, not an integer from 0 to {}", name, shown(values_[name]), INT32_MAX);
  }
  return value;
}

uint64_t Arguments::bits(const char* name) const {
  uint64_t value = 0;
  if (has(name) && !nb::try_cast(values_[name], value)) {
    throw InputError("{} is {}, not an integer from 0 to 2**64 - 1", name, shown(values_[name]));
  }
  return value;
}

std::string Arguments::text(const char* name) const {
  return has(name) ? nb::str(nb::object(values_[name])).c_str() : "None";
}

size_t Arguments::choice(const char* name, std::span<const char* const> choices) const {
  const std::string value = text(name);
  const auto found = std::find(choices.begin(), choices.end(), value);
  if (found == choices.end())
    throw InputError("{} is '{}', not '{}'", name, value, fmt::join(choices, "' or '"));
  return found - choices.begin();
}

HostIntegers Arguments::integers(const char* name, int axes) {
  if (!has(name)) throw InputError("{} is missing", name);
  if (!is_array(name)) return integers_of_list(name, values_[name], axes);
  const Array& source = array(name);
  require_place(name, source, std::nullopt);
  const std::optional<DType> dtype = from_dlpack(source.dtype());
  if (dtype != DType::int32 && dtype != DType::int64) throw InputError("{} is neither int32 nor int64", name);
  if (axes_of(name) != axes) throw InputError("{} has {} axes, not {}", name, axes_of(name), axes);

  HostIntegers result{.rows = static_cast<int64_t>(source.shape(0)),
                      .columns = axes == 2 ? static_cast<int64_t>(source.shape(1)) : 1};
  const int64_t column_stride = axes == 2 ? source.stride(1) : 0;
  result.values.reserve(source.size());
  for (int64_t row = 0; row < result.rows; ++row) {
    for (int64_t column = 0; column < result.columns; ++column) {
      const int64_t offset = row * source.stride(0) + column * column_stride;
      result.values.push_back(dtype == DType::int32
                                  ? static_cast<const int32_t*>(source.data())[offset]
                                  : narrowed(name, static_cast<const int64_t*>(source.data())[offset]));
    }
  }
  return result;
}

}  // namespace infer_dist
