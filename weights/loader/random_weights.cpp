#include "weights/loader/random_weights.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>
#include <numbers>

#include "weights/formats/identity.h"
#include "weights/formats/tiles.h"

namespace infer_dist::weights {
namespace {

// Generating each value separately would take minutes for a large model. Instead, one table of normal samples
// is generated, small enough to stay in the CPU's cache. Each run of `random_run_columns` values in a row is
// copied from a pseudo-random offset in that table.
constexpr int64_t random_run_columns = 32;
constexpr int64_t random_table_places = 1 << 17;

// Output number `index` of the SplitMix64 generator.
uint64_t split_mix(uint64_t seed, uint64_t index) {
  uint64_t bits = seed + (index + 1) * 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

std::vector<std::byte> draw_normal_table(DType dtype, double mean) {
  constexpr double deviation = 0.02;
  std::vector<float> values(random_table_places + random_run_columns);
  // Box and Muller's method, because std::normal_distribution differs between standard libraries.
  for (size_t i = 0; i < values.size(); i += 2) {
    const auto uniform = [](size_t index) {
      return static_cast<double>((split_mix(0, index) >> 11) + 1) * 0x1p-53;
    };
    const double radius = deviation * std::sqrt(-2 * std::log(uniform(i)));
    const double angle = 2 * std::numbers::pi * uniform(i + 1);
    values[i] = static_cast<float>(mean + radius * std::cos(angle));
    values[i + 1] = static_cast<float>(mean + radius * std::sin(angle));
  }
  std::vector<std::byte> table(values.size() * size_of(dtype));
  convert_elements(values.data(), DType::float32, table.data(), dtype, std::ssize(values));
  return table;
}

template <int64_t element>
void fill_random_row(const std::byte* table, uint64_t row_seed, Range columns, std::byte* row) {
  for (int64_t run = columns.begin / random_run_columns; run * random_run_columns < columns.end; ++run) {
    const std::byte* values = table + split_mix(row_seed, run) % random_table_places * element;
    const Range whole{run * random_run_columns, (run + 1) * random_run_columns};
    const Range wanted = intersect(whole, columns);
    std::byte* target = row + (wanted.begin - columns.begin) * element;
    if (wanted == whole) {
      std::memcpy(target, values, random_run_columns * element);  // a constant size, so a few instructions
    } else {
      std::memcpy(target, values + (wanted.begin - whole.begin) * element, wanted.size() * element);
    }
  }
}

class RandomWeights final : public Checkpoint {
 public:
  RandomWeights(const Checkpoint& model, const std::vector<TensorInfo>& tensors)
      : Checkpoint(model.path(), model.documents()) {
    for (const TensorInfo& tensor : tensors) {
      const TableKey key = table_key(tensor);
      if (!tables_.contains(key)) tables_.emplace(key, draw_normal_table(key.first, key.second));
      add_tensor(tensor);
    }
  }

  std::string description() const override { return "random weights"; }
  std::string identity() const override { return identity_by_reading(*this); }

 private:
  using TableKey = std::pair<DType, int>;  // type and mean

  void read_block(const TensorInfo& tensor, Range rows, Range columns,
                  std::byte* destination) const override {
    const std::byte* table = tables_.at(table_key(tensor)).data();
    const int64_t element = size_of(tensor.dtype);
    const uint64_t tensor_seed = checksum_of(tensor.name.data(), std::ssize(tensor.name));
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      (element == 2 ? fill_random_row<2>
                    : fill_random_row<4>)(table, split_mix(tensor_seed, row), columns,
                                          destination + (row - rows.begin) * columns.size() * element);
    }
  }

  static TableKey table_key(const TensorInfo& tensor) {
    return {tensor.dtype, tensor.shape.size() == 1 && tensor.name.ends_with(".weight") ? 1 : 0};
  }

  std::map<TableKey, std::vector<std::byte>> tables_;
};

}  // namespace

std::unique_ptr<Checkpoint> make_random_weights(const Checkpoint& model,
                                                const std::vector<TensorInfo>& tensors) {
  return std::make_unique<RandomWeights>(model, tensors);
}

}  // namespace infer_dist::weights
