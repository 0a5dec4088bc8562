#pragma once

#include <array>
#include <span>
#include <vector>

#include "core/base/dtype.h"
#include "core/program/memory.h"

namespace infer_dist::kernels {

// The memory layout of an Array.
struct Arrangement {
  std::array<int, 4> order{0, 1, 2, 3};  // the axes, from slowest to fastest
  int32_t gap = 0;                       // unused elements at the start, and after each run of an axis
  int32_t step = 1;                      // the stride of the fastest axis
};

// A tensor on a device, with a copy on the host. It starts out "blank": all bits set, which is NaN in every
// float type. A row is the elements along the last axis.
class Array {
 public:
  Array() = default;  // an absent tensor
  // The first `skipped` indices of the first axis are allocated on the device but never touched, and have no
  // host copy.
  Array(Memory& memory, DType dtype, const std::array<int64_t, 4>& shape, const Arrangement& arrangement = {},
        int64_t skipped = 0);

  bool present() const { return view_.present(); }
  const TensorView& view() const { return view_; }
  const std::vector<std::byte>& bytes() const { return host_; }

  // These access the host's copy. An axis of length 1 is broadcast.
  template <typename T>
  T& at(int64_t i, int64_t j = 0, int64_t k = 0, int64_t l = 0) {
    return *reinterpret_cast<T*>(&host_[place(i, j, k, l)]);
  }
  template <typename T>
  T at(int64_t i, int64_t j = 0, int64_t k = 0, int64_t l = 0) const {
    return *reinterpret_cast<const T*>(&host_[place(i, j, k, l)]);
  }
  void put_row(int64_t i, int64_t j, int64_t k, std::span<const float> values);
  std::vector<float> row(int64_t i, int64_t j = 0, int64_t k = 0) const;
  // Returns the row and blanks it. After all expected rows are taken, anything not blank is a stray write.
  std::vector<float> take_row(int64_t i, int64_t j = 0, int64_t k = 0);
  bool is_blank() const;
  void blank();

  void upload();
  void download();

 private:
  int64_t place(int64_t i, int64_t j, int64_t k, int64_t l) const;
  // Calls body(byte offset, column, count) for each contiguous run of a row.
  template <typename Body>
  void for_runs(int64_t i, int64_t j, int64_t k, const Body& body) const;

  Memory* memory_ = nullptr;
  Buffer device_;
  TensorView view_;
  std::vector<std::byte> host_;
  int64_t first_element_ = 0;  // index in `device_`
  int64_t skipped_bytes_ = 0;
};

}  // namespace infer_dist::kernels
