#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "core/ops/elementwise.h"
#include "core/ops/linear.h"
#include "core/ops/norm.h"
#include "core/ops/quantize.h"
#include "core/ops/rope.h"
#include "tests/kernels/rig.h"

// A fusion group for tests: a linear layer between its possible neighbours.

namespace infer_dist::kernels {

enum class Before { nothing, norm, add_norm, layer_norm };
enum class After { nothing, float32, activation, gate, swapped_gate, rope_append };

struct GroupCase {
  Before before = Before::nothing;
  After after = After::nothing;
  int32_t rows = 1;
  int32_t width = 72;
  int32_t head_size = 24;  // the layer has the outputs of eight heads
  bool biased = false;
  bool scaled = false;    // the products and the cache are in FP8
  bool followed = false;  // by a second layer, after a scaled one's activation

  std::string describe() const {
    return fmt::format("before {}, after {}, {} rows of {}, heads of {}, bias {}, scaled {}, followed {}",
                       static_cast<int>(before), static_cast<int>(after), rows, width, head_size, biased,
                       scaled, followed);
  }
};

inline bool have_same_bits(const std::vector<Matrix>& some, const std::vector<Matrix>& others) {
  return std::ranges::equal(some, others, [](const Matrix& one, const Matrix& other) {
    return std::memcmp(one.values.data(), other.values.data(), one.values.size() * sizeof(float)) == 0;
  });
}

// Its numbers depend on the case alone.
class BoundGroup {
 public:
  BoundGroup(Rig& rig, const GroupCase& setup) : rig_(rig), setup_(setup) {
    const Operand x = bind_before();
    if (setup.after == After::float32 && setup.before != Before::nothing)
      results_.emplace_back(x, setup.rows);
    bind_after(bind_product(x, 8 * setup.head_size));
  }

  // Runs it as a group, or else node by node, and gives the values that later nodes may read.
  std::vector<Matrix> run(bool as_one) {
    const StagedLaunch launch = rig_.stage({}, bucket_of(setup_.rows));
    const std::vector<Kernel> kernels = as_one ? rig_.bind_group(bindings_, launch.bucket) : parts_;
    for (const Kernel& kernel : kernels) kernel(launch);
    was_fused_ = kernels.size() < parts_.size();
    rig_.finish();
    std::vector<Matrix> results;
    results.reserve(results_.size());
    for (const auto& [operand, rows] : results_) results.push_back(rig_.read(operand, rows));
    return results;
  }

  // Whether the last run took fewer kernels than the group has nodes.
  bool was_fused() const { return was_fused_; }

 private:
  Matrix noise(int64_t rows, int64_t columns, float deviation = 1, float mean = 0) {
    return random_.matrix(rows, columns, rig_.dtype(), deviation, mean);
  }

  template <typename Kind>
  std::vector<Operand> add(const Kind& op, const InputsOf<Kind, Operand>& inputs) {
    const BoundOp bound = rig_.bind(op, inputs, {bucket_of(setup_.rows)});
    bindings_.push_back(bound.binding);
    parts_.push_back(bound.kernel);
    return bound.outputs;
  }

  Operand bind_product(const Operand& x, int32_t outputs) {
    const bool float32 = setup_.after == After::float32;
    const float deviation = 1 / std::sqrt(1.F * x.columns());
    op::Linear::Inputs<Operand> inputs;
    if (setup_.scaled) {
      const int64_t width = round_up(x.columns(), op::Quantize::row_alignment);
      const std::vector<Operand> rounded = add(op::Quantize{0, width, width}, {x});
      inputs = {rounded[0],
                rig_.constant(random_.matrix(outputs, width, DType::float8_e4m3, 64), DType::float8_e4m3),
                {},
                rounded[1],
                rig_.constant(random_.matrix(outputs, 1, DType::float32, deviation / 256, deviation / 64),
                              DType::float32)};
    } else {
      inputs = {x, rig_.constant(noise(outputs, x.columns(), deviation))};
    }
    if (setup_.biased)
      inputs.bias = rig_.constant(noise(1, outputs), float32 ? DType::float32 : rig_.dtype());
    return add(op::Linear{float32 ? DType::float32 : rig_.dtype()}, inputs)[0];
  }

  Operand bind_before() {
    Matrix x = noise(setup_.rows, setup_.width, 1, 0.5F);
    if (setup_.before == Before::nothing) return rig_.view(x);
    // Rows of different sizes, so that a wrong row's scale shows.
    for (size_t index = 0; index < x.values.size(); ++index) x.values[index] *= 1 << index / setup_.width % 4;
    const op::Norm norm{.centred = setup_.before == Before::layer_norm, .epsilon = 0.25F};
    op::Norm::Inputs<Operand> inputs{rig_.view(x), rig_.constant(noise(1, setup_.width, 0.5F, 1))};
    if (norm.centred) inputs.bias = rig_.constant(noise(1, setup_.width));
    if (setup_.before != Before::add_norm) return add(norm, inputs)[0];
    inputs.residual = rig_.view(noise(setup_.rows, setup_.width));
    const std::vector<Operand> outputs = add(norm, inputs);
    results_.emplace_back(outputs[1], setup_.rows);
    return outputs[0];
  }

  void bind_after(const Operand& product) {
    const Operand left = columns_of(product, 0, product.columns() / 2);
    const Operand right = columns_of(product, product.columns() / 2, product.columns() / 2);
    Operand result = product;
    switch (setup_.after) {
      case After::activation:
        result = add(op::Activation{ActivationFunction::gelu_tanh}, {product})[0];
        break;
      case After::gate: result = add(op::Activation{}, {left, right})[0]; break;
      case After::swapped_gate: result = add(op::Activation{}, {right, left})[0]; break;
      case After::rope_append: result = bind_rope_append(product); break;
      default: break;
    }
    results_.emplace_back(setup_.followed ? bind_product(result, 72) : result, setup_.rows);
  }

  Operand bind_rope_append(const Operand& product) {
    const int32_t size = setup_.head_size;
    const AttentionShape shape{.query_heads = 4,
                               .kv_heads = 2,
                               .head_size = size,
                               .group = 2,
                               .page_size = 16,
                               .kv_dtype = setup_.scaled ? DType::float8_e4m3 : rig_.dtype()};
    const int32_t pages = setup_.rows / shape.page_size + 2;
    const CachePair caches = rig_.caches(shape, pages, false);
    std::vector<int32_t> cache_rows = random_.permutation(pages * shape.page_size);
    cache_rows.resize(setup_.rows);
    if (setup_.rows > 2) cache_rows.back() = -1;  // padding
    std::vector<int32_t> positions(setup_.rows);
    for (int32_t& position : positions) position = random_.between(0, 131071);
    results_.emplace_back(caches.k, caches.pages);
    results_.emplace_back(caches.v, caches.pages);
    return add(op::AppendKv{size, shape.page_size},
               {columns_of(product, 4 * size, 2 * size), columns_of(product, 6 * size, 2 * size),
                rig_.integers(cache_rows, per_token), caches.k, caches.v, columns_of(product, 0, 4 * size),
                rig_.integers(positions, per_token), rig_.constant(noise(1, size / 2), DType::float32)})[2];
  }

  Rig& rig_;
  GroupCase setup_;
  bool was_fused_ = false;
  Random random_{7};
  std::vector<Binding> bindings_;
  std::vector<Kernel> parts_;
  std::vector<std::pair<Operand, int64_t>> results_;
};

}  // namespace infer_dist::kernels
