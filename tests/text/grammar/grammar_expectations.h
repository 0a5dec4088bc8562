#pragma once

#include <gmock/gmock.h>

#include <string>
#include <vector>

#include "text/grammar/grammar_source.h"
#include "text/grammar/uniqueness_tracker.h"

// Checks of which texts a constraint allows, byte by byte and without a tokenizer.

namespace infer_dist::text {

inline void expect_texts(const GrammarSource& source, const std::vector<std::string>& allowed,
                         const std::vector<std::string>& refused) {
  const Alphabet alphabet = ~Alphabet();
  Automaton automaton(source.compile(alphabet));
  const Automaton::State start = automaton.state_at(automaton.grammar().start);
  const auto accepts = [&](const std::string& text) {
    return automaton.is_accepting(UniquenessTracker(automaton, alphabet).walk(start, text));
  };
  for (const std::string& text : allowed) EXPECT_TRUE(accepts(text)) << source.json << ": " << text;
  for (const std::string& text : refused) EXPECT_FALSE(accepts(text)) << source.json << ": " << text;
}

inline void expect_texts(std::string_view schema, const std::vector<std::string>& allowed,
                         const std::vector<std::string>& refused) {
  expect_texts(GrammarSource{.json = schema}, allowed, refused);
}

inline void expect_refusal(const GrammarSource& source, GrammarError::Kind kind, std::string_view message) {
  EXPECT_THAT([&] { source.compile(~Alphabet()); },
              testing::Throws<GrammarError>(testing::AllOf(
                  testing::Property(&GrammarError::kind, kind),
                  testing::Property(&GrammarError::what, testing::HasSubstr(std::string(message))))))
      << source.json.substr(0, 200);
}

inline void expect_refusal(std::string_view schema, GrammarError::Kind kind, std::string_view message) {
  expect_refusal(GrammarSource{.json = schema}, kind, message);
}

}  // namespace infer_dist::text
