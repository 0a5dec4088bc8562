#include "tests/engine/engine_rig.h"

#include <algorithm>
#include <bit>

#include "engine/plan/draft_plan.h"
#include "engine/speculate/model_drafter.h"
#include "engine/speculate/prompt_lookup.h"
#include "tests/support/random.h"
#include "tests/support/thread_ranks.h"
#include "weights/formats/checkpoint.h"
#include "weights/loader/loader.h"
#include "weights/quant/quantized.h"

namespace infer_dist::engine {
namespace {

RankPlan complete_plan(const TestModel& model, const RigSettings& settings, const Communicator& group,
                       const Communicator* pipeline, const Backend& backend) {
  PlanSettings wanted = settings.plan;
  wanted.activations = settings.backend.dtype;
  if (!settings.backend.is_cpu()) wanted.matrices = wanted.activations;
  const dist::Stage stage =
      pipeline != nullptr ? dist::Stage{pipeline->rank(), pipeline->size()} : dist::Stage{};
  RankPlan plan(model.spec, model.weights.get(), wanted, {tensor_group, group.rank(), group.size()}, backend,
                stage);
  plan.set_pages(plan.affordable_pages(int64_t{1} << 32));
  return plan;
}

void load_and_start(const TestModel& model, Backend& backend, Executor& executor, const Groups& groups) {
  Progress silent("", nullptr);
  weights::WeightLoading(*model.weights, executor.weight_targets(), backend, 1, silent).finish();
  executor.start(groups);
}

void expect_same_tokens(const std::vector<ScoredToken>& actual, const std::vector<ScoredToken>& expected,
                        double tolerance) {
  ASSERT_EQ(actual.size(), expected.size());
  for (size_t i = 0; i < actual.size(); ++i) {
    ASSERT_EQ(actual[i].token, expected[i].token) << "token " << i;
    ASSERT_NEAR(actual[i].logprob, expected[i].logprob, tolerance) << "token " << i;
    ASSERT_EQ(actual[i].top.size(), expected[i].top.size());
    // Alternatives that nearly tie may change places, so only their values are compared.
    for (size_t place = 0; place < actual[i].top.size(); ++place)
      ASSERT_NEAR(actual[i].top[place].logprob, expected[i].top[place].logprob, tolerance) << "token " << i;
  }
}

}  // namespace

TestModel fixture_model(const std::string& name) {
  const std::shared_ptr<const weights::Checkpoint> checkpoint =
      weights::open_checkpoint("tests/fixtures/models/" + name);
  return {models::read_model_spec(checkpoint->document("config.json").value()), checkpoint};
}

TestModel quantized(TestModel model) {
  const auto source = std::dynamic_pointer_cast<const weights::Checkpoint>(model.weights);
  const Graph graph = models::build_decoder(model.spec, {.context_length = 1}, source.get()).graph;
  model.weights = {weights::quantize_checkpoint(*source, models::layer_matrices_of(graph)).release(),
                   [source](const WeightSource* weights) { delete weights; }};
  return model;
}

std::vector<BackendCase> engine_cases(std::initializer_list<DType> cuda_dtypes) {
  std::vector<BackendCase> cases = backend_cases(cuda_dtypes);
  cases.erase(cases.begin() + 1, cases.end() - std::ssize(cuda_dtypes));
  return cases;
}

RigRank::RigRank(const TestModel& model, const RigSettings& settings, Communicator& group,
                 Communicator* pipeline)
    : backend_(settings.backend.make({.fixed_order = settings.plan.reproducible}, settings.cpu_threads)),
      plan_(complete_plan(model, settings, group, pipeline, *backend_)),
      executor_(plan_, *backend_, settings.execution) {
  load_and_start(model, *backend_, executor_, {{tensor_group, &group}, {pipeline_group, pipeline}});
}

Drafter& RigRank::start_drafter(const RigSettings& settings) {
  if (const TestModel* model = settings.draft_model) {
    draft_plan_ = std::make_unique<RankPlan>(plan_draft({model->spec, model->weights.get()}, plan_, 1 << 30));
    draft_executor_ = std::make_unique<Executor>(*draft_plan_, *backend_, settings.execution);
    load_and_start(*model, *backend_, *draft_executor_, {});
    drafter_ =
        std::make_unique<ModelDrafter>(*draft_executor_, plan_.limits().vocabulary_size, settings.compiler);
  } else {
    drafter_ = std::make_unique<PromptLookup>(1, 4);
  }
  return *drafter_;
}

EngineCounts drive_mesh(Executor& executor, dist::Mesh& mesh, const std::function<void(Generator&)>& drive,
                        ConstraintCompiler* compiler, Speculation* speculation) {
  MeshEngine engine(executor, mesh, compiler, speculation);
  if (mesh.replica->rank() == 0 && mesh.peers->rank() == 0) {
    drive(engine.generator());
    engine.shut_down();
  } else {
    engine.follow();
  }
  return engine.counts();
}

int64_t JobOutcome::cached_tokens() const {
  int64_t total = 0;
  for (const SequenceUpdate& sequence : sequences) total += sequence.cached_tokens;
  return total;
}

std::vector<SequenceUpdate> generate_all(Generator& generator, const std::vector<SequenceRequest>& requests,
                                         bool at_once) {
  std::vector<SequenceUpdate> sequences(requests.size());
  for (size_t id = 0; id < requests.size() || !generator.idle();) {
    for (; id < requests.size() && (at_once || generator.wants_more()); ++id)
      generator.submit(id, requests[id]);
    for (const SequenceUpdate& update : generator.poll()) {
      SequenceUpdate& whole = sequences.at(update.id);
      EXPECT_FALSE(whole.finish) << "sequence " << update.id << " goes on after its end";
      std::ranges::copy(update.prompt_scores, std::back_inserter(whole.prompt_scores));
      std::ranges::copy(update.tokens, std::back_inserter(whole.tokens));
      whole.finish = update.finish;
      whole.cached_tokens += update.cached_tokens;
    }
  }
  return sequences;
}

JobOutcome run_requests(const TestModel& model, const RigSettings& settings,
                        const std::vector<SequenceRequest>& requests) {
  JobOutcome outcome;
  const dist::Layout layout{settings.ranks, settings.stages, settings.replicas};
  on_thread_ranks(layout.ranks(), [&](dist::HostGroup& world) {
    dist::Mesh mesh(world, layout, std::vector<std::string>(layout.ranks()));
    RigRank rank(model, settings, *mesh.tensor, mesh.pipeline.get());
    const auto drive = [&](Generator& generator) {
      outcome.sequences = generate_all(generator, requests, layout.replicas == 1);
      auto* engine = dynamic_cast<Engine*>(&generator);
      if (engine == nullptr) return;
      while (engine->scheduler().steps_in_flight() > 0) engine->poll();
      EXPECT_EQ(engine->scheduler().free_pages(), rank.executor().limits().pages);
    };
    std::optional<Speculation> speculation;
    if (settings.most_drafts > 0 && mesh.replica->rank() == 0) {
      speculation.emplace(rank.start_drafter(settings), SpeculationSettings{settings.most_drafts, false},
                          rank.executor().limits());
    }
    const EngineCounts counts =
        drive_mesh(rank.executor(), mesh, drive, settings.compiler, speculation ? &*speculation : nullptr);
    if (world.rank() != 0) return;
    outcome.steps = counts.steps;
    outcome.replayed_steps = counts.replayed_steps;
    outcome.preemptions = counts.preemptions;
    outcome.drafts = counts.drafts;
  });
  return outcome;
}

std::vector<int32_t> random_prompt(int32_t length, int32_t vocabulary, uint64_t seed) {
  Dice dice(seed);
  std::vector<int32_t> prompt(length);
  for (int32_t& token : prompt) token = dice.between(0, vocabulary - 1);
  return prompt;
}

std::vector<SequenceRequest> mixed_requests(int32_t vocabulary) {
  std::vector<SequenceRequest> requests;
  for (const int32_t length : {1, 15, 70, 16, 17, 2, 33, 5, 8, 3}) {
    const auto index = static_cast<int32_t>(requests.size());
    SequenceRequest& request = requests.emplace_back();
    request.prompt = random_prompt(length, vocabulary, index);
    request.max_tokens = 3 + index * 5 % 11;
    request.sampling = {.temperature = index % 2 == 0 ? 0 : 1.5F, .seed = 100U + index};
    request.top_logprobs = index % 4;
    if (index % 3 == 0 && length > 1) request.score_from = length / 2;
  }
  // The vocabulary's ends lie on the first and the last rank.
  requests.push_back({.prompt = {0, vocabulary - 1, 0}, .top_logprobs = 0, .score_from = 1});
  return requests;
}

bool have_same_bits(const std::vector<ScoredToken>& some, const std::vector<ScoredToken>& others) {
  const auto bits_of = [](const auto& entry) {
    return std::pair(entry.token, std::bit_cast<uint32_t>(entry.logprob));
  };
  return std::ranges::equal(some, others, [&](const ScoredToken& one, const ScoredToken& other) {
    return bits_of(one) == bits_of(other) && std::ranges::equal(one.top, other.top, {}, bits_of, bits_of);
  });
}

void expect_same_outcome(const JobOutcome& actual, const JobOutcome& expected, double tolerance) {
  ASSERT_EQ(actual.sequences.size(), expected.sequences.size());
  for (size_t id = 0; id < actual.sequences.size(); ++id) {
    SCOPED_TRACE(testing::Message() << "sequence " << id);
    const SequenceUpdate& wanted = expected.sequences[id];
    ASSERT_FALSE(wanted.tokens.empty() && wanted.prompt_scores.empty());
    EXPECT_EQ(actual.sequences[id].finish, wanted.finish);
    expect_same_tokens(actual.sequences[id].prompt_scores, wanted.prompt_scores, tolerance);
    expect_same_tokens(actual.sequences[id].tokens, wanted.tokens, tolerance);
  }
}

}  // namespace infer_dist::engine
