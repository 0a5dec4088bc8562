#pragma once

#include <cstdint>
#include <numeric>
#include <vector>

#include "core/base/error.h"

namespace infer_dist::engine {

// A free list of page or slot numbers. The index released last is taken first, so a small job touches little
// memory.
class IndexPool {
 public:
  explicit IndexPool(int32_t count) : free_(count) { std::iota(free_.rbegin(), free_.rend(), 0); }

  int64_t available() const { return std::ssize(free_); }

  int32_t take() {
    if (free_.empty()) throw Error("the scheduler took a page or slot that it had not counted");
    const int32_t index = free_.back();
    free_.pop_back();
    return index;
  }

  void release(int32_t index) { free_.push_back(index); }

 private:
  std::vector<int32_t> free_;
};

}  // namespace infer_dist::engine
