#include "core/ir/type.h"

#include "core/base/error.h"

namespace infer_dist {
namespace {

void require_matrix(const TensorType& type) {
  if (!type) throw Error("an operand is missing");
  if (type.shape.size() != 2 || !type.shape[1].is_constant())
    throw Error("{} is not a matrix of constant width", describe(type));
}

}  // namespace

Dim TensorType::rows() const {
  require_matrix(*this);
  return shape[0];
}

int64_t TensorType::columns() const {
  require_matrix(*this);
  return shape[1].factor;
}

int64_t TensorType::elements(const Sizes& sizes) const {
  int64_t count = present_ ? 1 : 0;
  for (const Dim& dim : shape) count *= sizes.of(dim);
  return count;
}

std::string describe(const TensorType& type) {
  if (!type) return "-";
  std::string dims;
  for (const Dim& dim : type.shape) {
    const bool shows_factor = dim.is_constant() || dim.factor != 1;
    dims += fmt::format("{}{}{}", dims.empty() ? "" : ", ", shows_factor ? std::to_string(dim.factor) : "",
                        dim.symbol.name);
  }
  return fmt::format("{}[{}]", name_of(type.dtype), dims);
}

}  // namespace infer_dist
