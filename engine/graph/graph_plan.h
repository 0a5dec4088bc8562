#pragma once

#include <functional>
#include <list>
#include <optional>
#include <span>
#include <vector>

#include "core/program/program.h"
#include "engine/graph/optimize.h"
#include "engine/graph/resident_constants.h"
#include "engine/profile/step_profile.h"

namespace infer_dist::engine {

// The time of all the kernels that have one label.
struct KernelTime {
  std::string label;
  int64_t launches = 0;
  double microseconds = 0;
};

// A graph of tensor ops, compiled for one rank and one set of input shapes. The arguments of its constructor
// must outlive it.
class GraphPlan {
 public:
  GraphPlan(Graph graph, const GraphSettings& settings, const Evaluator& evaluate,
            ResidentConstants& constants, Backend& backend, const Groups& communicators);
  GraphPlan(const GraphPlan&) = delete;
  GraphPlan& operator=(const GraphPlan&) = delete;

  const Graph& graph() const { return graph_; }
  std::string dump() const;
  int64_t cut_weights() const { return cut_weights_; }
  int64_t activation_bytes() const { return activation_bytes_; }
  int64_t captures() const { return captures_made_; }

  // Puts one run on the backend's stream. `inputs` are device addresses, aligned as the backend's own memory
  // is. A CUDA Graph has them built in. So with `captures`, addresses that come a second time are captured,
  // and from then on replayed.
  void launch(const std::vector<void*>& inputs, bool captures);
  // Where the outputs of the last launch lie. They are dense.
  const void* output(size_t at, const std::vector<void*>& inputs) const;

  // Runs the graph a few times with a time stamp after each kernel, and returns the mean times, longest
  // first.
  std::vector<KernelTime> profile(const std::vector<void*>& inputs, const Stamp& stamp);

 private:
  struct Capture {
    std::vector<void*> inputs;
    std::function<void()> replay;  // empty until the second launch
  };

  Graph graph_;
  Backend& backend_;
  int64_t cut_weights_ = 0;
  int64_t activation_bytes_ = 0;
  int64_t captures_made_ = 0;
  std::vector<std::shared_ptr<const ResidentConstants::Constant>> constants_;
  std::optional<Program> program_;
  std::list<Capture> recent_;  // the latest first
};

}  // namespace infer_dist::engine
