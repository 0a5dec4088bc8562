// An input's first byte seeds a walk through the masks, and picks the tokenizer. The rest is a schema, or a
// list of choices.

#include <memory>
#include <nlohmann/json.hpp>

#include "tests/fuzz/fuzz_target.h"
#include "tests/text/fixtures.h"
#include "tests/text/grammar/grammar_rig.h"

namespace infer_dist {
namespace {

void fuzz_grammar(text::GrammarRig& rig, uint8_t seed, std::string_view json) {
  const bool is_choice = json.starts_with('[');
  const text::GrammarSource source{
      {.kind = is_choice ? text::GrammarSource::Kind::choice : text::GrammarSource::Kind::json_schema,
       .starts_text = 1},
      json};
  Dice dice(seed);
  const std::vector<int32_t> tokens = rig.walk(source, dice, 100);
  if (seed % 16 < 2) {
    const std::span<const int32_t> before(tokens.data(),
                                          dice.between(0, static_cast<int32_t>(tokens.size()) - 1));
    require_property(*rig.after(source, before)->allowed() == rig.try_each_token(source, before),
                     "a mask has the tokens that advance");
  }
  if (tokens.back() != rig.stop) return;
  const std::string text = rig.tokenizer.decode(tokens, true);
  if (is_choice) {
    const auto choices = nlohmann::json::parse(json).get<std::vector<std::string>>();
    require_property(std::ranges::count(choices, text) > 0, "a finished text is a choice");
  } else {
    require_property(nlohmann::json::accept(text), "a finished text is JSON");
  }
}

}  // namespace

FuzzTarget grammar_fuzz_target() {
  const auto make_rig = [](const char* file, const char* stop) {
    return std::make_shared<text::GrammarRig>(text::with_json_tokens(text::read_tokenizer_fixture(file)),
                                              stop, 3, 1 << 20);
  };
  std::vector<std::string> seeds = {R"(1["yes", " no", "né🙂", ""])"};
  for (const std::string_view schema : text::sample_schemas) seeds.push_back("0" + std::string(schema));
  return {seeds, [byte_level = make_rig("llama3.json", "<|eot_id|>"),
                  fallback = make_rig("llama2.json", "</s>")](std::string_view input) {
            if (!input.empty())
              fuzz_grammar(input[0] % 2 == 0 ? *byte_level : *fallback, input[0], input.substr(1));
          }};
}

}  // namespace infer_dist
