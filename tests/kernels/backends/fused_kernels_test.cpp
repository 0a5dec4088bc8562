#include <cmath>

#include "tests/kernels/bound_group.h"
#include "tests/kernels/kernel_test.h"

// Compares the fused CUDA kernels with the kernels of their single nodes, which other tests hold to the
// references.

namespace infer_dist::kernels {
namespace {

class FusedKernels : public KernelTest {
 protected:
  void check(const GroupCase& setup) {
    SCOPED_TRACE(setup.describe());
    const std::vector<Matrix> apart = BoundGroup(rig(), setup).run(false);
    BoundGroup group(rig(), setup);
    const std::vector<Matrix> as_one = group.run(true);
    // cuda_fusion_test.cpp checks all choices. This case shows that the backend follows them.
    ASSERT_TRUE(group.was_fused() || setup.after != After::activation);
    compare(as_one, apart);
  }

  // The norms sum in different orders, so now and then a value in between rounds the other way.
  static void compare(const std::vector<Matrix>& as_one, const std::vector<Matrix>& apart,
                      float epsilon = dtype() == DType::bfloat16 ? 0x1p-7F : 0x1p-10F) {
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

TEST_P(FusedKernels, EqualsItsPartsForEveryKindOfNeighbour) {
  int turn = 0;
  for (const Before before : {Before::nothing, Before::norm, Before::add_norm, Before::layer_norm}) {
    for (const After after : {After::nothing, After::float32, After::activation, After::gate,
                              After::swapped_gate, After::rope_append}) {
      for (const int32_t rows : {1, 3, 13}) {
        for (const int32_t head_size : {24, 64}) check({before, after, rows, 72, head_size, ++turn % 3 == 0});
      }
    }
  }
}

TEST_P(FusedKernels, EqualsItsPartsAroundEachLimitOfRowsAndWidth) {
  for (const int32_t rows : {1, 2, 4, 5, 8, 9, 16, 17, 32, 33, 64, 65, 128, 129}) {
    check({Before::add_norm, After::rope_append, rows, 2048, 64});
    check({Before::add_norm, After::gate, rows, 4104, 8});
  }
  check({Before::add_norm, After::rope_append, 1, 16384, 128});
  for (const int32_t head_size : {96, 192, 256})
    check({Before::norm, After::rope_append, 70, 1096, head_size, true});
}

TEST_P(FusedKernels, EqualsItsPartsWhereABlockTakesSeveralGroups) {
  for (const int32_t rows : {1, 12, 20, 100}) check({Before::add_norm, After::gate, rows, 264, 1304, true});
}

// Which parts are fused depends on the rows and on the shard's width.
TEST_P(FusedKernels, HasTheBitsOfItsPartsInAFixedOrder) {
  rig({.fixed_order = true});
  for (const Before before : {Before::norm, Before::add_norm, Before::layer_norm}) {
    for (const After after : {After::float32, After::activation, After::gate, After::rope_append}) {
      for (const auto& [rows, width] : {std::pair(1, 72), {1, 4104}, {1, 9000}, {3, 1096}, {70, 1096}}) {
        const GroupCase setup{before, after, rows, width, 64, rows == 3};
        EXPECT_TRUE(have_same_bits(BoundGroup(rig(), setup).run(true), BoundGroup(rig(), setup).run(false)))
            << setup.describe();
      }
    }
  }
}

// Unless the order is fixed, a single row sums in another one.
TEST_P(FusedKernels, HasTheBitsOfItsPartsInFloat8) {
  for (const bool fixed_order : {false, true}) {
    Rig own(GetParam().make({.fixed_order = fixed_order}), dtype());
    int turn = 0;
    for (const Before before : {Before::nothing, Before::add_norm, Before::layer_norm}) {
      for (const After after :
           {After::nothing, After::activation, After::gate, After::swapped_gate, After::rope_append}) {
        for (const auto& [rows, width] :
             {std::pair(1, 72), {1, 80}, {1, 4112}, {1, 14336}, {3, 2192}, {140, 272}}) {
          if (rows == 1 && !fixed_order) continue;
          const bool followed = after != After::nothing && after != After::rope_append;
          const GroupCase setup{before,        after, rows,    width, ++turn % 5 == 0 ? 24 : 64,
                                turn % 4 == 0, true,  followed};
          EXPECT_TRUE(have_same_bits(BoundGroup(own, setup).run(true), BoundGroup(own, setup).run(false)))
              << setup.describe() << ", fixed order " << fixed_order;
        }
      }
    }
  }
}

TEST_P(FusedKernels, RoundsASingleRowToFloat8ItselfWhereTheWidthIsSplit) {
  for (const Before before : {Before::nothing, Before::add_norm}) {
    for (const int32_t width : {80, 2064, 4112, 14336}) {
      const GroupCase setup{before, After::nothing, 1, width, 64, true, true};
      SCOPED_TRACE(setup.describe());
      // Sums keep 14 bits, and lose a little in each of hundreds of steps.
      compare(BoundGroup(rig(), setup).run(true), BoundGroup(rig(), setup).run(false), 0x1p-7F);
    }
  }
}

TEST_P(FusedKernels, NormsHeadsAsItRotatesAndAppendsThem) {
  constexpr int32_t rows = 3;
  for (const int32_t size : {8, 64, 128, 256}) {
    const AttentionShape shape{.query_heads = 5, .kv_heads = 3, .head_size = size, .page_size = 16};
    const CachePair caches = rig().caches(shape, 1, false);
    const Operand x = rig().view(noise(rows, 11 * size, 5));
    const auto norm = [&](int32_t first, int32_t heads) {
      return rig().bind(op::Norm{.epsilon = 0.5F, .weight_offset = 1, .group_size = size},
                        {columns_of(x, first * size, heads * size), rig().constant(noise(1, size, 0.3F))},
                        {bucket_of(rows)});
    };
    const BoundOp q = norm(0, 5);
    const BoundOp k = norm(5, 3);
    const BoundOp rotary =
        rig().bind(op::AppendKv{size, 16},
                   {k.outputs[0], columns_of(x, 8 * size, 3 * size), rig().integers({4, -1, 11}, per_token),
                    caches.k, caches.v, q.outputs[0], rig().integers({7, 900, 31}, per_token),
                    rig().constant(noise(1, size / 2), DType::float32)},
                   {bucket_of(rows)});
    const StagedLaunch launch = rig().stage({}, bucket_of(rows));
    const auto results_of = [&](const std::vector<Kernel>& kernels) {
      for (const Kernel& kernel : kernels) kernel(launch);
      rig().finish();
      return std::vector{rig().read(rotary.outputs[2], rows), rig().read(caches.k, 1),
                         rig().read(caches.v, 1)};
    };
    const std::vector parts{q.kernel, k.kernel, rotary.kernel};
    const std::vector<Kernel> fused = rig().bind_group({q.binding, k.binding, rotary.binding}, launch.bucket);
    ASSERT_EQ(fused.size(), 1);
    const auto as_one = results_of(fused);
    compare(as_one, results_of(parts));
  }
}

TEST_P(FusedKernels, RoutesAndGroupsAsItsPartsDo) {
  for (const auto& [rows, experts] : {std::pair(1, 128), {5, 8}, {32, 200}, {33, 16}}) {
    const Operand logits =
        with_rows(rig().constant(random().matrix(rows, experts, DType::float32), DType::float32), per_token);
    const BoundOp route = rig().bind(op::Route{experts, 4}, {logits}, {bucket_of(rows)});
    const BoundOp group = rig().bind(op::GroupRoutes{{1, experts}}, {route.outputs[0]}, {bucket_of(rows)});
    const StagedLaunch launch = rig().stage({.token_ids = std::vector<int32_t>(rows)}, bucket_of(rows));
    const auto results_of = [&](const std::vector<Kernel>& kernels) {
      for (const Kernel& kernel : kernels) kernel(launch);
      rig().finish();
      const auto ends = rig().read<int32_t>(group.outputs[1], experts - 1);
      auto routes = rig().read<int32_t>(group.outputs[0], ends.back());
      for (size_t i = 0; i < ends.size(); ++i)
        std::sort(routes.begin() + (i == 0 ? 0 : ends[i - 1]), routes.begin() + ends[i]);
      return std::vector{rig().read<int32_t>(route.outputs[0], rows * 4),
                         rig().read<int32_t>(route.outputs[1], rows * 4), ends, routes};
    };
    const std::vector parts{route.kernel, group.kernel};
    const std::vector<Kernel> fused = rig().bind_group({route.binding, group.binding}, launch.bucket);
    ASSERT_EQ(fused.size(), rows <= 32 ? 1 : 2);
    const auto as_one = results_of(fused);
    EXPECT_EQ(as_one, results_of(parts)) << rows;
  }
}

TEST_P(FusedKernels, MixesExpertsForASingleRowAsItsPartsDo) {
  for (const auto& [route, held, hidden, width] : {std::tuple(op::Route{128, 8, true}, Range{0, 128}, 72, 40),
                                                   {{5, 2, false}, {0, 5}, 2312, 1096},
                                                   {{200, 6, false}, {50, 130}, 264, 8}}) {
    SCOPED_TRACE(route.experts);
    std::vector<Binding> bindings;
    std::vector<Kernel> parts;
    const auto add = [&]<typename Kind>(const Kind& op, const InputsOf<Kind, Operand>& inputs) {
      const BoundOp bound = rig().bind(op, inputs, {bucket_of(1)});
      bindings.push_back(bound.binding);
      parts.push_back(bound.kernel);
      return bound.outputs;
    };
    const auto weight = [&](int32_t outputs, int32_t inputs) {
      return rig().constant(noise(held.size() * outputs, inputs, 1 / std::sqrt(1.F * inputs)));
    };
    const Operand logits = with_rows(
        rig().constant(random().matrix(1, route.experts, DType::float32), DType::float32), per_token);
    const auto chosen = add(route, {logits});
    const auto groups = add(op::GroupRoutes{held}, {chosen[0]});
    const auto inner =
        add(op::ExpertLinear{route.experts, width}, {rig().view(noise(1, hidden, 2)), groups[0], groups[1],
                                                     weight(width, hidden), weight(width, hidden)});
    const auto outer =
        add(op::ExpertLinear{route.experts, hidden}, {inner[0], groups[0], groups[1], weight(hidden, width)});
    const Operand sum = add(op::SumExperts{held}, {outer[0], chosen[0], chosen[1]})[0];
    const StagedLaunch launch = rig().stage({.token_ids = {0}}, bucket_of(1));
    const auto result_of = [&](const std::vector<Kernel>& kernels) {
      for (const Kernel& kernel : kernels) kernel(launch);
      rig().finish();
      return std::vector{rig().read(sum, 1)};
    };
    const std::vector<Kernel> fused = rig().bind_group(bindings, launch.bucket);
    ASSERT_EQ(fused.size(), 1);
    const auto as_one = result_of(fused);
    compare(as_one, result_of(parts));
  }
}

INFER_DIST_TEST_ON(FusedKernels, fusing_cases());

}  // namespace
}  // namespace infer_dist::kernels
