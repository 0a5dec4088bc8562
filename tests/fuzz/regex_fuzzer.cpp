// An input's first byte seeds a walk through the masks. The rest is a regular expression.

#include <memory>
#include <nlohmann/json.hpp>

#include "tests/fuzz/fuzz_target.h"
#include "tests/text/fixtures.h"
#include "tests/text/grammar/grammar_rig.h"
#include "text/grammar/regex/regex_compiler.h"
#include "text/grammar/regex/regex_parser.h"

namespace infer_dist {
namespace {

void fuzz_regex(text::GrammarRig& rig, uint8_t seed, std::string_view pattern) {
  text::GrammarBudget budget;
  const text::RegexNode regex = text::parse_regex(pattern, budget);
  const bool in_schema = seed % 2 == 1;
  const text::RegexMatch match = in_schema ? text::RegexMatch::anywhere : text::RegexMatch::whole;
  const text::TextDfa strict = text::compile_regex(regex, match, text::Reading::strict, budget);
  const text::TextDfa lenient = text::compile_regex(regex, match, text::Reading::lenient, budget);
  require_property(strict.intersection(lenient.complement(budget), budget).empty(),
                   "the lenient reading has all of the strict one");

  const std::string schema =
      nlohmann::json{{"type", "string"}, {"pattern", pattern}, {"maxLength", seed / 4}}.dump();
  const text::GrammarSource source =
      in_schema ? text::GrammarSource{.json = schema}
                : text::GrammarSource{{.kind = text::GrammarSource::Kind::regex}, pattern};
  Dice dice(seed);
  const std::vector<int32_t> tokens = rig.walk(source, dice, 100);
  if (tokens.back() != rig.stop) return;
  const std::string text = rig.tokenizer.decode(tokens, true);
  require_property(strict.matches(in_schema ? nlohmann::json::parse(text).get<std::string>() : text),
                   "a finished text matches");
}

}  // namespace

FuzzTarget regex_fuzz_target() {
  const auto rig = std::make_shared<text::GrammarRig>(
      text::with_json_tokens(text::read_tokenizer_fixture("llama3.json")), "<|eot_id|>", 3, 1 << 20);
  return {{R"(0\d{3}-[^\s"a-f]{2,}?|(?:né|\u00e9\x41)*)", R"(1^(?!0+$)(?=.*\.)[+-]?\d*\.\d+$)",
           R"(3(?i)\b(?P<word>yes|no)\b[\w\W]?)", R"(2\A(?s:.\p{Lu}\ud83d\ude42){1,2}\x{1F642}\t\z)"},
          [rig](std::string_view input) {
            if (!input.empty()) fuzz_regex(*rig, input[0], input.substr(1));
          }};
}

}  // namespace infer_dist
