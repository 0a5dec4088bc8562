#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "engine/route/mesh_engine.h"
#include "tests/support/backends.h"

namespace infer_dist::engine {

struct TestModel {
  models::ModelSpec spec;
  std::shared_ptr<const WeightSource> weights;
};

// Loads the folder `name` of tests/fixtures/models.
TestModel fixture_model(const std::string& name);

// The model as `--quantization fp8` would load it.
TestModel quantized(TestModel model);

// The backends to test the engine on: the fastest CPU case, and CUDA in each of these types.
std::vector<BackendCase> engine_cases(std::initializer_list<DType> cuda_dtypes = {DType::float32});

struct RigSettings {
  BackendCase backend = engine_cases().front();
  PlanSettings plan{.max_tokens = 64, .max_sequences = 8};
  Execution execution = Execution::exact;
  // The layout. Ranks are threads, so more than one works only on the CPU.
  int ranks = 1;  // the tensor-parallel size
  int stages = 1;
  int replicas = 1;
  ConstraintCompiler* compiler = nullptr;  // shared by all replicas
  int cpu_threads = 1;                     // per rank
  // Speculative decoding, which never backs off here. It uses prompt lookup unless there is a draft model.
  int32_t most_drafts = 0;
  const TestModel* draft_model = nullptr;
};

// One rank with its weights loaded, ready to run steps.
class RigRank {
 public:
  RigRank(const TestModel& model, const RigSettings& settings, Communicator& group,
          Communicator* pipeline = nullptr);

  Executor& executor() { return executor_; }
  // Makes the drafter that the settings ask for, on this rank's backend. Only a replica's first rank needs
  // one.
  Drafter& start_drafter(const RigSettings& settings);

 private:
  std::unique_ptr<Backend> backend_;
  RankPlan plan_;
  Executor executor_;
  std::unique_ptr<RankPlan> draft_plan_;
  std::unique_ptr<Executor> draft_executor_;
  std::unique_ptr<Drafter> drafter_;
};

// Runs the engine on all ranks of `mesh`, until `drive` returns on rank 0.
EngineCounts drive_mesh(Executor& executor, dist::Mesh& mesh, const std::function<void(Generator&)>& drive,
                        ConstraintCompiler* compiler = nullptr, Speculation* speculation = nullptr);

struct JobOutcome {
  std::vector<SequenceUpdate> sequences;  // by request: all of its updates, joined
  // These count only the first replica.
  int64_t steps = 0;
  int64_t replayed_steps = 0;
  int64_t preemptions = 0;
  DraftCounts drafts;

  int64_t cached_tokens() const;
};

// Runs all requests to their end, and returns each one's updates joined. They are added all `at_once`, or
// else whenever the generator wants more.
std::vector<SequenceUpdate> generate_all(Generator& generator, const std::vector<SequenceRequest>& requests,
                                         bool at_once);

JobOutcome run_requests(const TestModel& model, const RigSettings& settings,
                        const std::vector<SequenceRequest>& requests);

std::vector<int32_t> random_prompt(int32_t length, int32_t vocabulary, uint64_t seed);

// Prompts shorter and longer than a page and a step; greedy and sampled; with and without scoring.
std::vector<SequenceRequest> mixed_requests(int32_t vocabulary);

bool have_same_bits(const std::vector<ScoredToken>& some, const std::vector<ScoredToken>& others);

// Expects the same tokens and finish reasons, and log-probabilities within `tolerance`.
void expect_same_outcome(const JobOutcome& actual, const JobOutcome& expected, double tolerance = 5e-4);

}  // namespace infer_dist::engine
