#pragma once

#include <array>
#include <span>
#include <vector>

#include "core/base/dtype.h"
#include "core/program/memory.h"

namespace infer_dist {

// How an array's elements lie in memory.
struct Arrangement {
  std::array<int, 4> order{0, 1, 2, 3};  // of the axes, the slowest first
  int32_t gap = 0;                       // unused elements before the first, and after each run of an axis
  int32_t step = 1;                      // the stride of the fastest axis
};

// A tensor on a device, and a copy on the host. At first all its bits are set: NaN in every float type.
// A row is the elements along the last axis.
class Array {
 public:
  Array() = default;  // an absent one
  // The first `skipped` indices of the first axis are allocated on the device, and never touched.
  Array(Memory& memory, DType dtype, const std::array<int64_t, 4>& shape, const Arrangement& arrangement = {},
        int64_t skipped = 0);

  bool present() const { return view_.present(); }
  const TensorView& view() const { return view_; }
  const std::vector<std::byte>& bytes() const { return host_; }

  // These work on the host's copy. An axis of length 1 takes any index.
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
  // Sets the row's bits again, so that what is left in the end is what should not have been written.
  std::vector<float> take_row(int64_t i, int64_t j = 0, int64_t k = 0);
  bool is_blank() const;
  void blank();

  void upload();
  void download();

 private:
  int64_t place(int64_t i, int64_t j, int64_t k, int64_t l) const;
  // Calls body(place, column, count) for the stretches of a row that are dense.
  template <typename Body>
  void for_runs(int64_t i, int64_t j, int64_t k, const Body& body) const;

  Memory* memory_ = nullptr;
  Buffer device_;
  TensorView view_;
  std::vector<std::byte> host_;
  int64_t first_element_ = 0;  // in `device_`
  int64_t skipped_bytes_ = 0;
};

}  // namespace infer_dist
