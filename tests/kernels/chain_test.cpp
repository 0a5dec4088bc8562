#include <cmath>

#include "tests/kernels/kernel_test.h"

// A chain's one kernel against its nodes' own, which the other tests hold to the references.

namespace infer_dist {
namespace {

enum class Before { nothing, norm, add_norm, layer_norm };
enum class After { nothing, float32, activation, gate, swapped_gate, rotary_append };

struct ChainCase {
  Before before = Before::nothing;
  After after = After::nothing;
  int32_t rows = 1;
  int32_t width = 72;
  int32_t head_size = 24;  // the layer has the outputs of eight heads
  bool biased = false;
};

Operand columns_of(Operand whole, int64_t first, int64_t count) {
  whole.data = whole.as<std::byte>() + first * size_of(whole.dtype);
  whole.columns = count;
  return whole;
}

// Its numbers depend on the case alone.
class BoundChain {
 public:
  BoundChain(Rig& rig, const ChainCase& setup) : rig_(rig), setup_(setup) {
    const int32_t outputs = 8 * setup.head_size;
    const bool float32 = setup.after == After::float32;
    std::vector inputs{bind_before(),
                       rig.constant(noise(outputs, setup.width, 1 / std::sqrt(1.F * setup.width)))};
    if (setup.biased)
      inputs.push_back(rig.constant(noise(1, outputs), float32 ? DType::float32 : rig.dtype()));
    bind_after(add(op::Linear{float32}, inputs)[0]);
  }

  // Gives what later nodes may read.
  std::vector<Matrix> run(bool as_one) {
    const Launch launch = rig_.stage({}, bucket_of(setup_.rows));
    for (const Kernel& kernel : as_one ? std::vector{rig_.backend().bind_chain(bindings_, parts_)} : parts_) {
      kernel(launch);
    }
    rig_.finish();
    std::vector<Matrix> results;
    results.reserve(results_.size());
    for (const auto& [operand, rows] : results_) results.push_back(rig_.read(operand, rows));
    return results;
  }

 private:
  Matrix noise(int64_t rows, int64_t columns, float deviation = 1, float mean = 0) {
    return random_.matrix(rows, columns, rig_.dtype(), deviation, mean);
  }

  std::vector<Operand> add(const Op& op, const std::vector<Operand>& inputs) {
    const BoundOp bound = rig_.bind(op, inputs, {bucket_of(setup_.rows)});
    bindings_.push_back(bound.binding);
    parts_.push_back(bound.kernel);
    return bound.outputs;
  }

  Operand bind_before() {
    Matrix x = noise(setup_.rows, setup_.width, 1, 0.5F);
    if (setup_.before == Before::nothing) return rig_.view(x);
    // Rows of different sizes, so that a wrong row's scale shows.
    for (size_t index = 0; index < x.values.size(); ++index) x.values[index] *= 1 << index / setup_.width % 4;
    const op::Norm norm{.centred = setup_.before == Before::layer_norm, .epsilon = 0.25F};
    std::vector inputs{rig_.view(x), rig_.constant(noise(1, setup_.width, 0.5F, 1))};
    if (norm.centred) inputs.push_back(rig_.constant(noise(1, setup_.width)));
    if (setup_.before != Before::add_norm) return add(norm, inputs)[0];
    inputs.insert(inputs.begin(), rig_.view(noise(setup_.rows, setup_.width)));
    const std::vector<Operand> outputs = add(op::AddNorm{norm}, inputs);
    results_.emplace_back(outputs[0], setup_.rows);
    return outputs[1];
  }

  void bind_after(const Operand& product) {
    const Operand left = columns_of(product, 0, product.columns / 2);
    const Operand right = columns_of(product, product.columns / 2, product.columns / 2);
    Operand result = product;
    switch (setup_.after) {
      case After::activation:
        result = add(op::Activation{op::Activation::Function::gelu_tanh}, {product})[0];
        break;
      case After::gate: result = add(op::GatedActivation{}, {left, right})[0]; break;
      case After::swapped_gate: result = add(op::GatedActivation{}, {right, left})[0]; break;
      case After::rotary_append: result = bind_rotary_append(product); break;
      default: break;
    }
    results_.emplace_back(result, setup_.rows);
  }

  Operand bind_rotary_append(const Operand& product) {
    const int32_t size = setup_.head_size;
    const AttentionShape shape{
        .query_heads = 4, .kv_heads = 2, .head_size = size, .group = 2, .page_size = 16};
    const CachePair caches = rig_.caches(shape, 3, false);
    std::vector<int32_t> cache_rows = random_.permutation(3 * shape.page_size);
    cache_rows.resize(setup_.rows);
    if (setup_.rows > 2) cache_rows.back() = -1;  // padding
    std::vector<int32_t> positions(setup_.rows);
    for (int32_t& position : positions) position = random_.between(0, 131071);
    results_.emplace_back(caches.k, caches.pages);
    results_.emplace_back(caches.v, caches.pages);
    return add(op::RotaryAppend{{size, shape.page_size}},
               {columns_of(product, 0, 4 * size), rig_.integers(positions, per_token),
                rig_.constant(noise(1, size / 2), DType::float32), columns_of(product, 4 * size, 2 * size),
                columns_of(product, 6 * size, 2 * size), rig_.integers(cache_rows, per_token), caches.k,
                caches.v})[0];
  }

  Rig& rig_;
  ChainCase setup_;
  Random random_{7};
  std::vector<Binding> bindings_;
  std::vector<Kernel> parts_;
  std::vector<std::pair<Operand, int64_t>> results_;
};

class ChainKernel : public KernelTest {
 protected:
  void check(const ChainCase& setup) {
    SCOPED_TRACE(fmt::format("before {}, after {}, {} rows of {}, heads of {}, bias {}",
                             static_cast<int>(setup.before), static_cast<int>(setup.after), setup.rows,
                             setup.width, setup.head_size, setup.biased));
    const std::vector<Matrix> apart = BoundChain(rig(), setup).run(false);
    const std::vector<Matrix> as_one = BoundChain(rig(), setup).run(true);
    // The norms sum in different orders, so now and then a value in between rounds the other way.
    const float epsilon = dtype() == DType::bfloat16 ? 0x1p-7F : 0x1p-10F;
    for (size_t result = 0; result < apart.size(); ++result) {
      for (size_t index = 0; index < apart[result].values.size(); ++index) {
        const float expected = apart[result].values[index];
        const float actual = as_one[result].values[index];
        if (std::isnan(expected)) {
          ASSERT_TRUE(std::isnan(actual)) << "result " << result << " has a stray write at " << index;
        } else {
          ASSERT_NEAR(actual, expected, 3 * epsilon * (1 + std::abs(expected)))
              << "result " << result << " at " << index;
        }
      }
    }
  }
};

TEST_P(ChainKernel, EqualsItsPartsForEveryKindOfNeighbour) {
  int turn = 0;
  for (const Before before : {Before::nothing, Before::norm, Before::add_norm, Before::layer_norm}) {
    for (const After after : {After::nothing, After::float32, After::activation, After::gate,
                              After::swapped_gate, After::rotary_append}) {
      for (const int32_t rows : {1, 3, 13}) check({before, after, rows, 72, 24, ++turn % 2 == 0});
    }
  }
}

TEST_P(ChainKernel, EqualsItsPartsAroundEachLimitOfRowsAndWidth) {
  for (const int32_t rows : {1, 2, 4, 5, 8, 9, 16, 17, 32, 33}) {
    check({Before::add_norm, After::rotary_append, rows, 2048, 64});
    check({Before::add_norm, After::gate, rows, 4104, 8});
  }
  check({Before::add_norm, After::rotary_append, 1, 16384, 128});
}

TEST_P(ChainKernel, EqualsItsPartsWhereABlockTakesSeveralGroups) {
  for (const int32_t rows : {1, 12, 20}) check({Before::add_norm, After::gate, rows, 264, 1304, true});
}

std::vector<BackendCase> chaining_cases() {
  return {{"Cuda_bfloat16", DType::bfloat16}, {"Cuda_float16", DType::float16}};
}

INFER_DIST_TEST_ON(ChainKernel, chaining_cases());

}  // namespace
}  // namespace infer_dist
