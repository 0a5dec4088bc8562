#include "kernels/gemm/planner_cuda.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "core/base/error.h"
#include "kernels/gemm/cublas_library.h"
#include "kernels/gemm/ordered_cuda.h"
#include "kernels/gemm/skinny/launch.h"

namespace infer_dist::kernels {
namespace {

// Raise this when our kernels or their tilings change, so that cached timings are not used.
constexpr int tuning_version = 1;

// Large GEMMs take long to time, and their candidates differ little, so fewer are tried.
size_t algorithms_to_try(int32_t rows) { return rows <= 1024 ? 8 : rows <= 2048 ? 4 : 2; }
size_t tilings_to_try(int32_t rows) { return rows <= 2048 ? 2 : 1; }

std::string describe_tuning() {
  int ordinal = 0;
  cudaDeviceProp properties{};
  check_cuda(cudaGetDevice(&ordinal), "finding the current GPU");
  check_cuda(cudaGetDeviceProperties(&properties, ordinal), "reading the GPU's name");
  return fmt::format("linear v{} {} {} cublaslt {}", tuning_version, properties.name,
                     properties.multiProcessorCount, cublas_functions().get_version());
}

std::string name_shape(const FusedGemm& gemm) {
  return fmt::format("{}:{}x{}{}{}{}", name_of(gemm.dtype), gemm.epilogue.outputs, gemm.width,
                     gemm.is_scaled() ? fmt::format("*e4m3/{}", gemm.scales.blocks) : "",
                     gemm.epilogue.bias != nullptr ? "+bias" : "",
                     gemm.epilogue.kind == Epilogue::Kind::float32 ? ">float32" : "");
}

GemmSize size_of_gemm(const FusedGemm& gemm) { return {gemm.rows, gemm.epilogue.outputs, gemm.width}; }

}  // namespace

GemmPlanner::GemmPlanner(const CudaContext& context, const HopperGemm* hopper,
                         const std::optional<std::filesystem::path>& tuning_folder)
    : context_(context), hopper_(hopper) {
  if (tuning_folder) cache_.emplace(*tuning_folder, describe_tuning());
}

GemmPlans& GemmPlanner::plan(FusedGemm gemm, std::span<const int64_t> row_counts) {
  GemmPlans& plans = plans_[{name_shape(gemm), gemm.x.stride}];
  std::set<int64_t, std::greater<>> unplanned;
  for (const int64_t rows : row_counts) {
    if (!plans.contains(rows)) unplanned.insert(rows);
  }

  std::unique_ptr<GemmBench> bench;
  for (const int64_t rows : unplanned) {
    gemm.rows = static_cast<int32_t>(rows);
    GemmPlan& plan = plans[rows];
    const bool in_order = context_.options.fixed_order;
    if (gemm.scaling() == Scaling::blocks) {
      plan.tiling = blockwise_tiling(size_of_gemm(gemm), context_.multiprocessors, !in_order);
    } else {
      plan = in_order ? plan_in_order(gemm, bench) : plan_freely(gemm, bench);
    }
    if (plan.tiling) hopper_->prepare(gemm, *plan.tiling);
  }
  if (cache_) cache_->save();
  return plans;
}

GemmPlan GemmPlanner::plan_freely(const FusedGemm& gemm, std::unique_ptr<GemmBench>& bench) {
  GemmPlan plan;
  if (gemm.dtype == DType::float32) {
    plan.library.emplace(library_, gemm, true, 1);
    return plan;
  }
  if (hopper_ != nullptr) plan.tiling = skinny_tiling(size_of_gemm(gemm), context_.multiprocessors);
  if (plan.tiling) return plan;
  if (gemm.is_scaled()) return plan_in_order(gemm, bench);  // cuBLASLt may have no algorithm for it
  if (gemm.rows <= max_skinny_rows) return plan;

  // On Hopper, a GEMM small enough to need split-K got a skinny tiling above, so cuBLASLt need not split.
  plan.library.emplace(library_, gemm, hopper_ == nullptr, algorithms_to_try(gemm.rows));
  if (!cache_) return plan;
  const std::string name = fmt::format("{}@{}", name_shape(gemm), gemm.rows);
  if (!cache_->find(name) && !bench) bench = GemmBench::make(gemm, cuda_linear_workspace, context_);
  if (!cache_->find(name) && bench) cache_->add(name, measure(gemm, *plan.library, *bench));
  adopt(cache_->find(name).value_or(TunedGemm{}), plan);
  return plan;
}

GemmPlan GemmPlanner::plan_in_order(const FusedGemm& gemm, std::unique_ptr<GemmBench>& bench) {
  GemmPlan plan;
  // cuBLASLt's float32 kernels sum in different orders for different batches, even with K unsplit.
  if (gemm.dtype == DType::float32) return plan;
  if (hopper_ != nullptr) {
    const GemmSize size = size_of_gemm(gemm);
    plan.tiling = unsplit_skinny_tiling(size, context_.multiprocessors);
    if (plan.tiling) return plan;
    plan.tiling = large_tilings()[promising_tilings(size, context_.multiprocessors, 1).front()];
  }
  if (cache_ && !bench) bench = GemmBench::make(gemm, cuda_linear_workspace, context_);
  if (!cache_ || !bench) return plan;

  CublasGemm& library = plan.library.emplace(library_, gemm, false, algorithms_to_try(gemm.rows));
  if (library.algorithms() == 0) return {.tiling = plan.tiling};
  const std::string name = fmt::format("{}@{}:ordered", name_shape(gemm), gemm.rows);
  if (!cache_->find(name)) cache_->add(name, measure(gemm, library, *bench));
  const TunedGemm tuned = cache_->find(name).value_or(TunedGemm{});
  adopt(tuned, plan);
  // cuBLASLt's output is compared with our kernel's at every start-up, even on a tuning cache hit, since a
  // stale entry could name an algorithm that sums in another order.
  if (plan.algorithm != tuned.algorithm ||
      !bench->agree(gemm.rows, own_candidate(gemm, plan.tiling), cublas_candidate(library, plan.algorithm))) {
    plan.library.reset();
  }
  return plan;
}

GemmBench::Candidate GemmPlanner::cublas_candidate(CublasGemm& library, int32_t algorithm) const {
  return [this, &library, algorithm](const FusedGemm& trial, void* workspace) {
    library.launch(trial, algorithm, workspace, context_.stream);
  };
}

GemmBench::Candidate GemmPlanner::own_candidate(const FusedGemm& gemm,
                                                const std::optional<GemmTiling>& tiling) const {
  if (!tiling) return [this](const FusedGemm& trial, void*) { launch_ordered_gemm(trial, context_); };
  hopper_->prepare(gemm, *tiling);
  return [this, own = *tiling](const FusedGemm& trial, void*) { hopper_->launch(trial, own, {}); };
}

TunedGemm GemmPlanner::measure(const FusedGemm& gemm, CublasGemm& library, GemmBench& bench) const {
  const bool in_order = context_.options.fixed_order || gemm.is_scaled();
  std::vector<int32_t> tilings;
  if (hopper_ != nullptr)
    tilings = promising_tilings(size_of_gemm(gemm), context_.multiprocessors, tilings_to_try(gemm.rows));
  std::vector<GemmBench::Candidate> candidates;
  candidates.reserve(library.algorithms() + tilings.size() + 1);
  for (int32_t algorithm = 0; algorithm < library.algorithms(); ++algorithm)
    candidates.push_back(cublas_candidate(library, algorithm));
  for (const int32_t index : tilings) candidates.push_back(own_candidate(gemm, large_tilings()[index]));
  if (in_order && tilings.empty()) candidates.push_back(own_candidate(gemm, std::nullopt));

  const std::vector<float> times = bench.time(gemm.rows, candidates, in_order ? library.algorithms() : 0);
  const auto first_of_ours = times.begin() + library.algorithms();
  const auto theirs = std::min_element(times.begin(), first_of_ours);
  const auto ours = std::min_element(first_of_ours, times.end());
  const auto algorithm = static_cast<int32_t>(theirs - times.begin());
  if (ours == times.end() || std::isinf(*ours)) return {algorithm};
  if (tilings.empty()) return {*theirs < *ours ? algorithm : TunedGemm::no_algorithm};
  if (std::isinf(*theirs)) return {TunedGemm::no_algorithm, tilings[ours - first_of_ours]};
  return {algorithm, tilings[ours - first_of_ours], *ours - *theirs};
}

void GemmPlanner::adopt(const TunedGemm& tuned, GemmPlan& plan) const {
  if (plan.library && tuned.algorithm >= 0 && tuned.algorithm < plan.library->algorithms())
    plan.algorithm = tuned.algorithm;
  if (hopper_ == nullptr || tuned.tiling < 0 || tuned.tiling >= std::ssize(large_tilings())) return;
  plan.tiling = large_tilings()[tuned.tiling];
  plan.lag = tuned.lag;
}

}  // namespace infer_dist::kernels
