// Lets tests in Python question constraints. The arguments are a tokenizer.json and its stop token.
//
//   {"schema": "...", "walks": 2, "outputs": [[ids], ...]}
//     ->  {"walks": [[ids], ...], "accepted": [true, ...]}, or {"error": "..."}
//
// "regex" may replace "schema". "compact": true allows no white space, and "max_tokens" ends a walk.

#include <nlohmann/json.hpp>

#include "core/base/file.h"
#include "tests/text/driver.h"
#include "tests/text/grammar/grammar_rig.h"

namespace infer_dist::text {
namespace {

nlohmann::json answer_about_grammar(GrammarRig& rig, Dice& dice, const nlohmann::json& question) {
  const bool is_regex = question.contains("regex");
  const auto text = question.at(is_regex ? "regex" : "schema").get<std::string>();
  const GrammarSource source{
      {.kind = is_regex ? GrammarSource::Kind::regex : GrammarSource::Kind::json_schema,
       .starts_text = 1,
       .spacing = question.value("compact", false) ? JsonSpacing::compact : JsonSpacing::free},
      text};
  try {
    rig.start(source);
  } catch (const GrammarError& error) {
    return {{"error", error.what()}};
  }
  nlohmann::json walks = nlohmann::json::array(), accepted = nlohmann::json::array();
  while (walks.size() < question.at("walks"))
    walks.push_back(rig.walk(source, dice, question.value("max_tokens", 2000)));
  for (const nlohmann::json& output : question.at("outputs")) {
    accepted.push_back(rig.accepts(source, output.get<std::vector<int32_t>>()));
  }
  return {{"walks", walks}, {"accepted", accepted}};
}

}  // namespace

Answerer grammar_driver(std::span<char*> arguments) {
  if (arguments.size() != 2) throw InputError("usage: text_driver grammar tokenizer.json STOP_TOKEN");
  const auto rig = std::make_shared<GrammarRig>(read_file(arguments[0]), arguments[1]);
  return [rig, dice = Dice(1)](std::string_view line) mutable {
    return answer_about_grammar(*rig, dice, nlohmann::json::parse(line)).dump();
  };
}

}  // namespace infer_dist::text
