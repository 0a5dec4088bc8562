#include "core/ir/host_tensor.h"

#include <cstdlib>
#include <cstring>
#include <new>

namespace infer_dist {

HostTensor HostTensor::zeros(DType dtype, Extents shape) {
  // calloc commits a large block's pages only when they are written. The extra element avoids a null pointer.
  void* memory = std::calloc(count_elements(shape) + 1, size_of(dtype));
  if (memory == nullptr) throw std::bad_alloc();
  return {dtype, std::move(shape), {static_cast<std::byte*>(memory), std::free}};
}

HostTensor HostTensor::copy_of(DType dtype, Extents shape, const void* elements) {
  HostTensor tensor = zeros(dtype, std::move(shape));
  if (tensor.bytes() > 0) std::memcpy(tensor.data.get(), elements, tensor.bytes());
  return tensor;
}

std::vector<float> HostTensor::floats() const {
  std::vector<float> values(elements());
  for (int64_t i = 0; i < std::ssize(values); ++i)
    values[i] = convert_scalar(at(i), dtype, DType::float32).real();
  return values;
}

std::vector<int64_t> HostTensor::integers() const {
  std::vector<int64_t> values(elements());
  for (int64_t i = 0; i < std::ssize(values); ++i)
    values[i] = convert_scalar(at(i), dtype, DType::int64).integer;
  return values;
}

bool HostTensor::has_same_elements(const HostTensor& other) const {
  if (dtype != other.dtype || shape != other.shape) return false;
  return data == other.data ||
         (data && other.data && std::memcmp(data.get(), other.data.get(), bytes()) == 0);
}

}  // namespace infer_dist
