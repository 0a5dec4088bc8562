#pragma once

#include <algorithm>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "tests/support/random.h"
#include "text/grammar/grammar_checker.h"
#include "text/grammar/grammar_compiler.h"

namespace infer_dist::text {

inline bool has_token(const TokenMask& mask, int32_t token) {
  return (mask[token / 32] >> token % 32 & 1) != 0;
}

// A GrammarChecker and a GrammarCompiler, for a model whose vocabulary is `extra_tokens` larger than its
// tokenizer's.
struct GrammarRig {
  GrammarRig(std::string_view tokenizer_json, std::string_view stop_spelling, int32_t extra_tokens = 0,
             int64_t cache_bytes = GrammarCompiler::default_cache_bytes)
      : tokenizer(tokenizer_json),
        size(tokenizer.size() + extra_tokens),
        stop(tokenizer.find_token(stop_spelling).value()),
        checker(tokenizer, size),
        compiler(tokenizer, size, cache_bytes) {
    for (int32_t token = 0; token < size; ++token) {
      const std::string text = tokenizer.token_bytes(token);
      if (text.size() == 1 && std::string_view("\"]},\\").find(text) != text.npos)
        delimiters.push_back(token);
    }
  }

  std::unique_ptr<TokenConstraint> start(const GrammarSource& source) {
    return compiler.start(*checker.check(source, {&stop, 1}).packed, {&stop, 1});
  }

  // The constraint after `tokens`, or null if it rejects one of them.
  std::unique_ptr<TokenConstraint> after(const GrammarSource& source, std::span<const int32_t> tokens) {
    std::unique_ptr<TokenConstraint> constraint = start(source);
    for (const int32_t token : tokens) {
      if (!constraint->advance(token)) return nullptr;
    }
    return constraint;
  }

  // Whether the masks allow each token, and then the end.
  bool accepts(const GrammarSource& source, std::span<const int32_t> tokens) {
    const std::unique_ptr<TokenConstraint> constraint = start(source);
    for (const int32_t token : tokens) {
      if (!has_token(*constraint->allowed(), token)) return false;
      constraint->advance(token);
    }
    return has_token(*constraint->allowed(), stop);
  }

  // Draws an allowed token. It favours delimiters and the stop token, so that texts stay short.
  int32_t draw(const TokenMask& mask, Dice& dice) const {
    if (has_token(mask, stop) && dice.one_in(3)) return stop;
    for (size_t attempt = 0; attempt < delimiters.size() / 2; ++attempt) {
      const int32_t token = delimiters[dice.between(0, static_cast<int32_t>(delimiters.size()) - 1)];
      if (has_token(mask, token)) return token;
    }
    std::vector<int32_t> words;
    for (int32_t word = 0; word < std::ssize(mask); ++word) {
      if (mask[word] != 0) words.push_back(word);
    }
    if (words.empty()) throw std::logic_error("a mask allows no token");
    const int32_t word = words[dice.between(0, static_cast<int32_t>(words.size()) - 1)];
    while (true) {
      if (const int32_t token = 32 * word + dice.between(0, 31); has_token(mask, token)) return token;
    }
  }

  // A random output, which ends with the stop token unless it is cut at `most` tokens.
  std::vector<int32_t> walk(const GrammarSource& source, Dice& dice, size_t most) {
    const std::unique_ptr<TokenConstraint> constraint = start(source);
    std::vector<int32_t> tokens;
    while (tokens.size() < most && (tokens.empty() || tokens.back() != stop)) {
      tokens.push_back(draw(*constraint->allowed(), dice));
      if (!constraint->advance(tokens.back())) throw std::logic_error("an allowed token is refused");
    }
    return tokens;
  }

  // The mask after `tokens`, found by trying each token on a constraint of its own.
  TokenMask try_each_token(const GrammarSource& source, std::span<const int32_t> tokens) {
    TokenMask mask((size + 31) / 32);
    for (int32_t token = 0; token < size; ++token) {
      if (after(source, tokens)->advance(token)) mask[token / 32] |= 1U << token % 32;
    }
    return mask;
  }

  Tokenizer tokenizer;
  int32_t size;
  int32_t stop;
  GrammarChecker checker;
  GrammarCompiler compiler;
  std::vector<int32_t> delimiters;
};

// Adds tokens that span several JSON tokens to a tiny tokenizer.json, as real vocabularies have.
inline std::string with_json_tokens(std::string tokenizer_json) {
  std::string entries;
  for (const char* text : {R"({\")",  R"(\":)",    R"(\": \")",  R"(\",\")",
                           R"(\"})",  R"(\"}]})",  R"(a\",)",    R"(\"\")",
                           R"(\\\")", R"(\\n)",    R"(\\u00)",   R"(x\\)",
                           "[[",      "]],",       "},{",        "12",
                           "0.5",     "-1",        "1e",         "null",
                           "true}",   R"(,\n  )",  R"(\n\n)",    "    ",
                           "日本語",  "🙂",        "<think>",    "</think>",
                           "name",    R"(\"name)", R"(name\":)", "abcdefghijklmnop"}) {
    entries += fmt::format(R"({{"id":0,"content":"{}","special":false,"normalized":false}},)", text);
  }
  const std::string_view list = R"("added_tokens":[)";
  return tokenizer_json.insert(tokenizer_json.find(list) + list.size(), entries);
}

// Together, these schemas use every way in which keywords are enforced.
constexpr std::string_view sample_schemas[] = {
    "true",
    R"({"type":"object","properties":{"name":{"type":"string","minLength":2,"maxLength":5},
        "age":{"type":"integer","minimum":-12,"exclusiveMaximum":120},"né":{"enum":["a",1.5,null,[1]]}},
        "required":["age"],"additionalProperties":{"type":["boolean","null"]}})",
    R"({"$defs":{"tree":{"type":"array","items":{"anyOf":[{"$ref":"#/$defs/tree"},{"const":"🙂"}]},
        "maxItems":3}},"allOf":[{"$ref":"#/$defs/tree"}],"minItems":2})",
    R"({"type":"array","prefixItems":[{"type":"number","exclusiveMinimum":0,"maximum":1},{"type":"number"}],
        "items":{"anyOf":[{"type":"string","maxLength":1},{"const":"abcdefghijklmnop"}]},"minItems":4})",
    R"({"type":"array","uniqueItems":true,"minItems":3,"items":{"oneOf":[{"enum":["a","name",12,[[]]]},
        {"type":"string","pattern":"^[an]+$","maxLength":2},{"type":"integer","multipleOf":6,"minimum":0,"maximum":12}]}})",
    R"({"type":"object","minProperties":2,"propertyNames":{"enum":["a","name","x"]},
        "patternProperties":{"a":{"type":"array","uniqueItems":true,"items":{"type":"string","maxLength":1}}},
        "additionalProperties":{"type":"string","format":"date","not":{"pattern":"^0"}}})"};

}  // namespace infer_dist::text
