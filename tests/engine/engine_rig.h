#pragma once

#include <memory>
#include <string>
#include <vector>

#include "engine/execute/engine.h"
#include "tests/support/backends.h"

namespace infer_dist {

struct TestModel {
  ModelSpec spec;
  std::shared_ptr<const WeightSource> weights;
};

// A folder of tests/fixtures/models.
TestModel fixture_model(const std::string& name);

// As --quantization fp8 makes it.
TestModel quantized(TestModel model);

// The fastest CPU case, and CUDA in each of these types.
std::vector<BackendCase> engine_cases(std::initializer_list<DType> cuda_dtypes = {DType::float32});

struct RigSettings {
  BackendCase backend = engine_cases().front();
  PlanSettings plan{.max_tokens = 64, .max_sequences = 8};
  Execution execution = Execution::exact;
  // Threads, and so only on the CPU.
  int ranks = 1;  // of a tensor group
  int stages = 1;
  int replicas = 1;
  ConstraintCompiler* compiler = nullptr;  // which they all share
  int cpu_threads = 1;                     // of each
  // Drafts never back off, and come by prompt lookup unless there is a model.
  int32_t most_drafts = 0;
  const TestModel* draft_model = nullptr;
};

// One rank, loaded and started.
class RigRank {
 public:
  RigRank(const TestModel& model, const RigSettings& settings, Communicator& group,
          Communicator* pipeline = nullptr);

  Executor& executor() { return executor_; }
  // The first rank's, which the settings ask for. It shares the backend.
  Drafter& start_drafter(const RigSettings& settings);

 private:
  std::unique_ptr<Backend> backend_;
  RankPlan plan_;
  Executor executor_;
  std::unique_ptr<RankPlan> draft_plan_;
  std::unique_ptr<Executor> draft_executor_;
  std::unique_ptr<Drafter> drafter_;
};

struct JobOutcome {
  std::vector<SequenceUpdate> sequences;  // by request: all of its updates, joined
  // Of the first replica.
  int64_t steps = 0;
  int64_t replayed_steps = 0;
  int64_t preemptions = 0;
  DraftCounts drafts;

  int64_t cached_tokens() const;
};

// Feeds the generator while it wants more, or all at once, until it is idle.
std::vector<SequenceUpdate> generate_all(Generator& generator, const std::vector<SequenceRequest>& requests,
                                         bool at_once);

JobOutcome run_requests(const TestModel& model, const RigSettings& settings,
                        const std::vector<SequenceRequest>& requests);

std::vector<int32_t> random_prompt(int32_t length, int32_t vocabulary, uint64_t seed);

// Prompts on both sides of the page and step sizes; greedy and sampled, scored and not.
std::vector<SequenceRequest> mixed_requests(int32_t vocabulary);

bool have_same_bits(const std::vector<ScoredToken>& some, const std::vector<ScoredToken>& others);

// The same tokens and ends, and log-probabilities within `tolerance`.
void expect_same_outcome(const JobOutcome& actual, const JobOutcome& expected, double tolerance = 5e-4);

}  // namespace infer_dist
