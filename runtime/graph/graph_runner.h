#pragma once

#include <list>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "dist/world.h"
#include "engine/graph/graph_plan.h"
#include "runtime/graph/graph_inputs.h"
#include "runtime/placement/device.h"

namespace infer_dist::runtime {

struct GraphConfig {
  std::string model;                      // an ONNX file; `{rank}` in it names one for each rank
  std::optional<std::string> serialized;  // the model's bytes, instead of a file
  DeviceConfig device;
  std::optional<DType> dtype;
};

// `text` with each `{rank}` replaced.
std::string for_rank(std::string text, int rank);

// Runs an ONNX model on the ranks of a job. All ranks make one, and call its methods together, each from the
// thread that made it. A model without collectives is sharded over the ranks, unless each has its own file.
// All ranks must then give the same inputs, and all get the same outputs.
//
// What is wrong with the model or the inputs is a SharedFailure on all ranks, after which the runner can
// still be used.
class GraphRunner {
 public:
  // Each set of input shapes has its own plan. Beyond this many, the one that was used least recently goes.
  static constexpr size_t most_plans = 16;

  // `world` must outlive the runner.
  GraphRunner(GraphConfig config, const dist::World& world);

  const models::OnnxModel& model() const { return model_; }
  const Placement& placement() const { return placement_; }
  // The cudaStream_t on which inputs are read, or null on the CPU.
  void* stream() const { return device_->cuda != nullptr ? device_->cuda->stream() : nullptr; }

  // Runs the model once, and waits for it. The outputs are in the model's order, and belong to the caller.
  std::vector<GraphArray> run(const GraphArrays& inputs, bool outputs_on_gpu = false);

  // These concern the last run. `repeat` and `profile` run it again, so its inputs must still exist.
  const engine::GraphPlan& last_plan() const;
  std::string summary();
  // The mean time of `count` more runs in seconds, without the copies of inputs and outputs.
  double repeat(int64_t count);
  std::vector<engine::KernelTime> profile();

  int64_t plans_made() const { return plans_made_; }
  int64_t captures_made() const;

 private:
  struct Specialisation {
    std::string key;
    std::vector<models::IndexCheck> checks;
    std::unique_ptr<engine::GraphPlan> plan;
  };

  // Moves the plan for these inputs to the front of `plans_`, and compiles it if need be.
  void select_plan(const GraphArrays& inputs);
  void compile(const models::OnnxRequest& request, std::string key);
  void require_same_inputs(const GraphArrays& inputs) const;
  void launch();
  void wait();
  void check_indices() const;
  GraphArray take_output(size_t at, bool on_gpu);

  GraphConfig config_;
  dist::HostGroup& ranks_;
  // Each member may refer to those before it. NCCL also requires that CUDA Graphs go before their
  // communicator.
  models::OnnxModel model_;
  bool is_sharded_ = false;
  Placement placement_;
  std::optional<RankDevice> device_;
  std::unique_ptr<dist::NcclGroup> nccl_;
  std::unique_ptr<Event> finished_;
  Evaluator evaluate_;
  std::optional<engine::ResidentConstants> constants_;
  std::optional<GraphInputs> inputs_;
  std::set<std::string> shape_inputs_;  // the inputs whose values a plan is specialised for
  std::list<Specialisation> plans_;     // the latest first
  std::vector<void*> addresses_;        // of the last run's inputs
  int64_t plans_made_ = 0;
  int64_t evicted_captures_ = 0;
};

}  // namespace infer_dist::runtime
