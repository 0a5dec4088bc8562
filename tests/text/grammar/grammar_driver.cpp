// Lets tests in Python question constraints: `grammar_driver tokenizer.json STOP_TOKEN` answers each line of
// JSON on stdin with one on stdout.
//
//   {"schema": "...", "walks": 2, "outputs": [[ids], ...]}
//     ->  {"walks": [[ids], ...], "accepted": [true, ...]}, or {"error": "..."}

#include <iostream>
#include <nlohmann/json.hpp>

#include "core/base/file.h"
#include "tests/text/grammar/grammar_rig.h"

namespace infer_dist::text {
namespace {

nlohmann::json answer_about_grammar(GrammarRig& rig, Dice& dice, const nlohmann::json& question) {
  const auto schema = question.at("schema").get<std::string>();
  const GrammarSource source{{.starts_text = 1}, schema};
  try {
    rig.start(source);
  } catch (const GrammarError& error) {
    return {{"error", error.what()}};
  }
  nlohmann::json walks = nlohmann::json::array(), accepted = nlohmann::json::array();
  while (walks.size() < question.at("walks")) walks.push_back(rig.walk(source, dice, 2000));
  for (const nlohmann::json& output : question.at("outputs")) {
    accepted.push_back(rig.accepts(source, output.get<std::vector<int32_t>>()));
  }
  return {{"walks", walks}, {"accepted", accepted}};
}

}  // namespace
}  // namespace infer_dist::text

int main(int argc, char** argv) {
  try {
    if (argc != 3) throw infer_dist::InputError("usage: grammar_driver tokenizer.json STOP_TOKEN");
    infer_dist::text::GrammarRig rig(infer_dist::read_file(argv[1]), argv[2]);
    infer_dist::Dice dice(1);
    for (std::string line; std::getline(std::cin, line);) {
      std::cout << infer_dist::text::answer_about_grammar(rig, dice, nlohmann::json::parse(line)).dump()
                << '\n';
    }
    return std::cout.flush() ? 0 : 1;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
