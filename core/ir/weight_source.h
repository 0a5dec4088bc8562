#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/dtype.h"
#include "core/base/range.h"

namespace infer_dist {

// A tensor of a checkpoint. It is addressed as a row-major matrix: the last dimension gives the columns, and
// all the others together the rows.
struct TensorInfo {
  std::string name;
  DType dtype = DType::float32;
  std::vector<int64_t> shape;

  int64_t columns() const { return shape.empty() ? 1 : shape.back(); }
  int64_t rows() const {
    int64_t rows = 1;
    for (size_t i = 0; i + 1 < shape.size(); ++i) rows *= shape[i];
    return rows;
  }
  int64_t bytes() const { return rows() * columns() * size_of(dtype); }
};

// Where a model's tensors come from. Safe to use from several threads at once.
class WeightSource {
 public:
  virtual ~WeightSource() = default;

  // How messages name this source, such as its path.
  virtual std::string description() const = 0;

  // Null when there is no such tensor.
  virtual const TensorInfo* find(std::string_view name) const = 0;

  // Copies a block of a tensor into `destination`, as a contiguous row-major matrix of the stored dtype. A
  // damaged file is an InputError that names the file and the tensor.
  virtual void read(const TensorInfo& tensor, Range rows, Range columns, void* destination) const = 0;
};

}  // namespace infer_dist
