#include <cmath>
#include <map>
#include <nlohmann/json.hpp>

#include "core/base/file.h"
#include "core/ops/attention.h"
#include "core/ops/moe.h"
#include "models/blocks/builder.h"
#include "tests/engine/engine_rig.h"

// The comparisons with transformers are worthless for a feature that a fixture's logits do not depend on.
// These tests make a mistake in each feature, through the config, the weights or the graph, and check that it
// shows.

namespace infer_dist::engine {
namespace {

// A copy of a model's tensors in float32, which a test may change.
class EditableWeights final : public WeightSource {
 public:
  explicit EditableWeights(const TestModel& model) {
    const Graph graph = models::build_decoder(model.spec, {.context_length = 1}, model.weights.get()).graph;
    for (const TensorInfo& used : models::tensors_of(graph)) {
      const TensorInfo& stored = *model.weights->find(used.name);
      std::vector<std::byte> bytes(stored.bytes());
      model.weights->read(stored, {0, stored.rows()}, {0, stored.columns()}, bytes.data());
      std::vector<float>& own = values[used.name];
      own.resize(stored.rows() * stored.columns());
      convert_elements(bytes.data(), stored.dtype, own.data(), DType::float32, std::ssize(own));
      tensors_[used.name] = {used.name, DType::float32, stored.shape};
    }
  }

  std::string description() const override { return "edited weights"; }
  const TensorInfo* find(std::string_view name) const override {
    const auto found = tensors_.find(name);
    return found == tensors_.end() ? nullptr : &found->second;
  }
  void read(const TensorInfo& tensor, Range rows, Range columns, void* destination) const override {
    auto* next = static_cast<float*>(destination);
    for (int64_t row = rows.begin; row < rows.end; ++row)
      next = std::copy_n(&values.at(tensor.name).at(row * tensor.columns() + columns.begin), columns.size(),
                         next);
  }

  std::map<std::string, std::vector<float>> values;

 private:
  std::map<std::string, TensorInfo, std::less<>> tensors_;
};

class FixtureShows : public testing::Test {
 protected:
  void use(const std::string& fixture) {
    const std::string folder = "tests/fixtures/models/" + fixture;
    model_ = fixture_model(fixture);
    config_ = nlohmann::json::parse(read_file(folder + "/config.json"));
    cases_ = nlohmann::json::parse(read_file(folder + "/expected.json")).at("cases");
    EXPECT_LT(largest_error(model_), 1e-3) << fixture;
    model_.weights = weights_ = std::make_shared<EditableWeights>(model_);
    EXPECT_LT(largest_error(model_), 1e-3) << fixture << ", copied";
  }

  // The text model's config.
  const nlohmann::json& config() const {
    return config_.contains("text_config") ? config_["text_config"] : config_;
  }

  // `patch` is a JSON merge patch of that config.
  void shows_config(const std::string& patch) const {
    nlohmann::json wrong = config_;
    (wrong.contains("text_config") ? wrong["text_config"] : wrong).merge_patch(nlohmann::json::parse(patch));
    shows(patch, {models::read_model_spec(wrong.dump()), model_.weights});
  }

  // `edit` changes each tensor whose name has this ending.
  void shows_weights(const std::string& ending, const std::function<void(std::vector<float>&)>& edit) const {
    const auto wrong = std::make_shared<EditableWeights>(*weights_);
    for (auto& [name, values] : wrong->values) {
      if (name.ends_with(ending)) edit(values);
    }
    shows("a change to " + ending, {model_.spec, wrong});
  }

  // Exchanges each two tensors whose names differ in these endings.
  void shows_swapped(const std::string& one, const std::string& other) const {
    const auto wrong = std::make_shared<EditableWeights>(*weights_);
    for (auto& [name, values] : wrong->values) {
      if (name.ends_with(one))
        values.swap(wrong->values.at(name.substr(0, name.size() - one.size()) + other));
    }
    shows(one + " for " + other, {model_.spec, wrong});
  }

  // `edit` gets each node before the head whose name has this ending.
  void shows_nodes(const std::string& ending, const std::function<void(Graph&, NodeId)>& edit) const {
    const models::ModelBlock edit_graph = [&](models::DecoderBuilder& builder, ValueId x) {
      for (NodeId id = 0; id < builder.graph().node_count(); ++id) {
        if (builder.graph().node(id).name.ends_with(ending)) edit(builder.graph(), id);
      }
      return x;
    };
    TestModel wrong = model_;
    wrong.spec.head = models::sequential({edit_graph, wrong.spec.head});
    shows("a change to the node " + ending, wrong);
  }

  void shows_without(const std::string& node) const {
    shows_nodes(node, [](Graph& graph, NodeId id) {
      graph.replace_uses(graph.node(id).outputs[0], graph.node(id).inputs[0]);
    });
  }

  void shows_the_window() const {
    for (const int32_t error : {1, -1})
      shows_config(
          fmt::format(R"({{"sliding_window": {}}})", config().at("sliding_window").get<int32_t>() + error));
  }

  void shows_the_attention_factor() const { shows_config(R"({"rope_parameters": {"attention_factor": 1}})"); }

  void shows_yarn(double attention_factor) const {
    shows_the_attention_factor();
    shows_config(
        fmt::format(R"({{"rope_parameters": {{"factor": 1, "attention_factor": {}}}}})", attention_factor));
  }

  void shows_qk_norm() const {
    shows_without("q_norm");
    shows_without("k_norm");
  }

  void shows_what_gemmas_share() const {
    shows_the_window();
    shows_weights("norm.weight", [](std::vector<float>& values) {
      for (float& value : values) value -= 1;  // as if the norm did not add 1
    });
    shows_without("embedding.scale");
    shows_without("post_attention_layernorm");
    shows_without("post_feedforward_layernorm");
    shows_config(fmt::format(R"({{"query_pre_attn_scalar": {}}})", config().at("head_dim").dump()));
  }

 private:
  void shows(const std::string& mistake, const TestModel& wrong) const {
    EXPECT_GT(largest_error(wrong), 50e-3) << wrong.spec.family << ": " << mistake;
  }

  // Over the scores of the prompts of 5 to 70 tokens, which reach past every window and original length.
  double largest_error(const TestModel& model) const {
    std::vector<SequenceRequest> requests;
    for (size_t id = 1; id < 5; ++id) {
      requests.push_back({.prompt = cases_[id].at("prompt").get<std::vector<int32_t>>(),
                          .max_tokens = 1,
                          .top_logprobs = 0,
                          .score_from = 1});
    }
    double largest = 0;
    size_t id = 1;
    const JobOutcome outcome = run_requests(model, {}, requests);
    for (const SequenceUpdate& actual : outcome.sequences) {
      const auto expected = cases_[id++].at("prompt_logprobs").get<std::vector<double>>();
      for (size_t i = 0; i < expected.size(); ++i)
        largest = std::max(largest, std::abs(actual.prompt_scores.at(i).logprob - expected[i]));
    }
    return largest;
  }

  TestModel model_;
  std::shared_ptr<const EditableWeights> weights_;
  nlohmann::json config_;
  nlohmann::json cases_;
};

TEST_F(FixtureShows, Mistral) {
  use("mistral");
  shows_the_window();
}

TEST_F(FixtureShows, Qwen2) {
  use("qwen2");
  shows_the_window();
  shows_yarn(1 + 0.1 * std::log(4));
  shows_weights("k_proj.bias", [](std::vector<float>& values) { std::ranges::fill(values, 0); });
  shows_config(R"({"layer_types": ["sliding_attention", "sliding_attention"]})");
}

TEST_F(FixtureShows, Qwen3) {
  use("qwen3");
  shows_qk_norm();
  shows_swapped("q_norm.weight", "k_norm.weight");
  shows_yarn(0.9);
}

TEST_F(FixtureShows, Gemma2) {
  use("gemma2");
  shows_what_gemmas_share();
  shows_config(R"({"attn_logit_softcapping": 1e4})");
  shows_config(R"({"final_logit_softcapping": 1e4})");
}

TEST_F(FixtureShows, Gemma3) {
  for (const char* fixture : {"gemma3", "gemma3_multimodal"}) {
    use(fixture);
    shows_what_gemmas_share();
    shows_qk_norm();
    shows_swapped("q_norm.weight", "k_norm.weight");
    shows_config(R"({"rope_parameters": {"full_attention": {"factor": 1}}})");
    shows_config(R"({"rope_parameters": {"sliding_attention": {"rope_type": "linear", "factor": 8}}})");
  }
}

TEST_F(FixtureShows, Phi3) {
  use("phi3");
  shows_the_window();
  shows_weights("gate_up_proj.weight", [](std::vector<float>& values) {
    std::ranges::rotate(values, values.begin() + std::ssize(values) / 2);  // swaps gate and up
  });
}

TEST_F(FixtureShows, LongRope) {
  use("phi3_longrope");
  shows_the_attention_factor();
  for (const auto& [wrong, used] :
       {std::pair("long_factor", "short_factor"), {"short_factor", "long_factor"}}) {
    shows_config(fmt::format(R"({{"rope_parameters": {{"{}": {}}}}})", wrong,
                             config().at("rope_parameters").at(used).dump()));
  }
}

TEST_F(FixtureShows, Experts) {
  for (const char* name : {"qwen3_moe", "qwen3_moe_stacked", "mixtral"}) {
    use(name);
    shows_config(fmt::format(R"({{"num_experts_per_tok": {}}})",
                             config().at("num_experts_per_tok").get<int32_t>() - 1));
    shows_nodes(".route", [](Graph& graph, NodeId id) {
      NodeOf<op::Route> route = graph.node(id).match<op::Route>().value();
      route.op.renormalize = !route.op.renormalize;
      graph.update_node(id, route.op, route.in);
    });
  }
  shows_swapped("w1.weight", "w3.weight");
  shows_the_window();
}

TEST_F(FixtureShows, Bloom) {
  use("bloom");
  shows_without("word_embeddings_layernorm");
  const auto shows_slopes = [&](const std::function<void(std::vector<float>&)>& edit) {
    shows_nodes(".attention", [&](Graph& graph, NodeId id) {
      const ValueId slopes = graph.node(id).match<op::Attention>().value().in.alibi_slopes;
      std::vector<float> wrong = graph.value(slopes).constant.floats();
      edit(wrong);
      graph.replace_uses(slopes, graph.add_constant_row("wrong slopes", wrong));
    });
  };
  shows_slopes([](std::vector<float>& slopes) { std::ranges::fill(slopes, 0); });
  shows_slopes([](std::vector<float>& slopes) { std::ranges::sort(slopes, std::greater<>()); });
}

TEST_F(FixtureShows, GptNeoX) {
  for (const char* name : {"gpt_neox", "gpt_neox_sequential"}) {
    use(name);
    shows_config(
        fmt::format(R"({{"use_parallel_residual": {}}})", !config().at("use_parallel_residual").get<bool>()));
    shows_config(R"({"rope_parameters": {"partial_rotary_factor": 1}})");
    shows_config(R"({"rope_parameters": {"rope_theta": 5000}})");
    shows_swapped("input_layernorm.bias", "post_attention_layernorm.bias");
  }
}

TEST_F(FixtureShows, Olmo) {
  for (const char* name : {"olmo2", "olmo3"}) {
    use(name);
    shows_qk_norm();
    shows_without("post_attention_layernorm");
    shows_without("post_feedforward_layernorm");
  }
  shows_the_window();
  shows_config(R"({"rope_parameters": {"full_attention": {"attention_factor": 1}}})");
  shows_config(R"({"rope_parameters": {"sliding_attention": {"rope_theta": 500}}})");
}

TEST_F(FixtureShows, Granite) {
  use("granite");
  shows_config(R"({"embedding_multiplier": 1})");
  shows_config(R"({"attention_multiplier": 0.25})");  // 1 / sqrt(head size)
  shows_config(R"({"residual_multiplier": 1})");
  shows_config(R"({"logits_scaling": 1})");
}

TEST_F(FixtureShows, SmolLm3) {
  use("smollm3");
  shows_the_window();
  shows_config(R"({"no_rope_layers": [1, 1, 1]})");
  shows_config(R"({"no_rope_layers": [1, 0, 0]})");
}

}  // namespace
}  // namespace infer_dist::engine
