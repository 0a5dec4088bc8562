#include "tests/kernels/attention/harness/array.h"

#include <algorithm>
#include <cstring>

namespace infer_dist::kernels {
namespace {

constexpr int blank_byte = 0xff;

}  // namespace

Array::Array(Memory& memory, DType dtype, const std::array<int64_t, 4>& shape, const Arrangement& arrangement,
             int64_t skipped)
    : memory_(&memory), view_{.dtype = dtype}, first_element_(arrangement.gap) {
  int64_t stride = arrangement.step;
  for (int rank = 3; rank >= 0; --rank) {
    const int axis = arrangement.order[rank];
    view_.shape[axis] = shape[axis];
    view_.strides[axis] = stride;
    if (shape[axis] > 1) stride = stride * shape[axis] + (rank > 0 ? arrangement.gap : 0);
  }
  const int64_t size = size_of(dtype);
  const int64_t bytes = (first_element_ + stride) * size;
  skipped_bytes_ = skipped * view_.strides[0] * size;
  host_.assign(bytes - skipped_bytes_, std::byte{blank_byte});
  device_ = memory.allocate(bytes);
  view_.data = device_.get() + first_element_ * size;
}

int64_t Array::place(int64_t i, int64_t j, int64_t k, int64_t l) const {
  const int64_t indices[] = {i, j, k, l};
  int64_t offset = first_element_;
  for (int axis = 0; axis < 4; ++axis)
    offset += view_.shape[axis] == 1 ? 0 : indices[axis] * view_.strides[axis];
  return offset * size_of(view_.dtype) - skipped_bytes_;
}

template <typename Body>
void Array::for_runs(int64_t i, int64_t j, int64_t k, const Body& body) const {
  const int64_t run = view_.strides[3] == 1 ? view_.shape[3] : 1;
  const int64_t first = place(i, j, k, 0);
  const int64_t step = view_.strides[3] * size_of(view_.dtype);
  for (int64_t column = 0; column < view_.shape[3]; column += run) body(first + column * step, column, run);
}

void Array::put_row(int64_t i, int64_t j, int64_t k, std::span<const float> values) {
  for_runs(i, j, k, [&](int64_t at, int64_t column, int64_t count) {
    convert_elements(&values[column], DType::float32, &host_[at], view_.dtype, count);
  });
}

std::vector<float> Array::row(int64_t i, int64_t j, int64_t k) const {
  std::vector<float> values(view_.shape[3]);
  for_runs(i, j, k, [&](int64_t at, int64_t column, int64_t count) {
    convert_elements(&host_[at], view_.dtype, &values[column], DType::float32, count);
  });
  return values;
}

std::vector<float> Array::take_row(int64_t i, int64_t j, int64_t k) {
  std::vector<float> values = row(i, j, k);
  for_runs(i, j, k, [&](int64_t at, int64_t, int64_t count) {
    std::memset(&host_[at], blank_byte, count * size_of(view_.dtype));
  });
  return values;
}

bool Array::is_blank() const {
  return host_.empty() || (host_[0] == std::byte{blank_byte} &&
                           std::memcmp(host_.data(), host_.data() + 1, host_.size() - 1) == 0);
}

void Array::blank() { std::ranges::fill(host_, std::byte{blank_byte}); }

void Array::upload() {
  if (present()) memory_->write(device_.get() + skipped_bytes_, host_.data(), std::ssize(host_));
}

void Array::download() {
  if (present()) memory_->read(host_.data(), device_.get() + skipped_bytes_, std::ssize(host_));
}

}  // namespace infer_dist::kernels
