#pragma once

#include <map>
#include <tuple>

#include "kernels/linear/cublas_product.h"
#include "kernels/linear/tiled/launch.h"
#include "kernels/linear/tuning/bench.h"
#include "kernels/linear/tuning/cache.h"

namespace infer_dist {

// The ways to run layers of one shape at one row count. Ours is the tiled kernel if there is a tiling,
// and else the streaming or the ordered one. Where cuBLASLt's stands beside a tiling, they give the same
// bits.
struct ProductPlan {
  std::optional<CublasProduct> library;
  int32_t algorithm = 0;
  std::optional<LinearTiling> tiling;
  float lag = 0;  // as in TunedProduct

  // `saved`: the microseconds of other kernels whose work ours would do.
  bool prefers_ours(float saved) const { return !library || (tiling && lag < saved); }
};

using ProductPlans = std::map<int64_t, ProductPlan>;  // by rows

// Chooses kernels by rule where they differ in the order of their sums, and otherwise by timing them. In a
// fixed order and in FP8 ours set the bits, and cuBLASLt runs only where it has just been seen to give the
// same.
class ProductPlanner {
 public:
  // `tiled` is null where that kernel does not run. For `tuning_folder`, see make_cuda_backend.
  ProductPlanner(const CudaContext& context, const TiledLinears* tiled,
                 const std::optional<std::filesystem::path>& tuning_folder);

  // For a linear layer's every bucket. Layers of one shape share the result, which lasts as long as this
  // object.
  ProductPlans& plan(const Binding& linear);

 private:
  using Shape = std::tuple<std::string, int64_t>;  // its name, and the stride of x

  // `bench` is made when it is first needed, and kept for fewer rows.
  ProductPlan plan_freely(const FusedLinear& layer, std::unique_ptr<ProductBench>& bench);
  ProductPlan plan_in_order(const FusedLinear& layer, std::unique_ptr<ProductBench>& bench);

  ProductBench::Way way_of(CublasProduct& library, int32_t algorithm) const;
  ProductBench::Way our_way(const FusedLinear& layer, const std::optional<LinearTiling>& tiling) const;
  TunedProduct measure(const FusedLinear& layer, CublasProduct& library, ProductBench& bench) const;
  void adopt(const TunedProduct& tuned, ProductPlan& plan) const;

  CudaContext context_;
  const TiledLinears* tiled_;
  Cublas library_;
  std::optional<TuningCache> cache_;
  std::map<Shape, ProductPlans> plans_;
};

}  // namespace infer_dist
