#include "text/grammar/regex/dfa_rules.h"

#include <algorithm>
#include <string>
#include <utility>

#include "text/grammar/json_node.h"

namespace infer_dist::text {
namespace {

// An ASCII character as it stands inside a JSON string.
std::string escape_for_json(char32_t character) {
  const std::string quoted = spell_json_string(std::string(1, static_cast<char>(character)));
  return quoted.substr(1, quoted.size() - 2);
}

const CharSet& escaped_in_json() {
  static const CharSet characters = {{0, 0x1F}, {'"', '"'}, {'\\', '\\'}};
  return characters;
}

}  // namespace

Grammar::Position DfaRules::add_rule(const TextDfa& dfa, CountRange length) {
  if (length.empty()) return builder_.add();
  if (length.least == 0) return add_rule_up_to(dfa, length.most);
  builder_.budget().spend(length.least);
  return add_rule_up_to(dfa.intersection(TextDfa::at_least(length.least), builder_.budget()), length.most);
}

Grammar::Position DfaRules::add_rule_up_to(const TextDfa& dfa, int32_t max_length) {
  const Position rule = builder_.add();
  TextDfa spelled = dfa;
  for (TextDfa::State& state : spelled.states) {
    builder_.budget().spend(1 + state.edges.size() / 4);
    drop_unspelled(state);
  }
  // The rule's counter enforces the maximum. A character is allowed only if the shortest way to finish after
  // it still fits, so the text never runs into a dead end.
  const bool counts = max_length != CountRange::unlimited;
  const std::vector<int32_t> to_finish = spelled.distances(counts ? writable() : ~CharSet());
  if (spelled.empty() || to_finish[0] == TextDfa::dead || to_finish[0] > max_length) return rule;

  const std::string_view quote_mark = spelling_ == Spelling::json ? "\"" : "";
  std::vector<Position> positions(spelled.states.size());
  for (Position& position : positions) position = builder_.add();
  builder_.skip(builder_.text(rule, quote_mark), positions[0]);
  for (size_t state = 0; state < positions.size(); ++state) {
    if (spelled.states[state].accepting)
      builder_.skip(builder_.text(positions[state], quote_mark), Grammar::end);
    std::map<int32_t, std::vector<CharSet::Range>> by_target;
    for (const TextDfa::Edge& edge : spelled.states[state].edges) {
      if (to_finish[edge.target] != TextDfa::dead) by_target[edge.target].push_back({edge.low, edge.high});
    }
    for (auto& [target, ranges] : by_target) {
      const Position from =
          counts ? builder_.count_below(positions[state], max_length - to_finish[target]) : positions[state];
      builder_.call(from, character_rule(CharSet(std::move(ranges))), positions[target]);
    }
  }
  return rule;
}

void DfaRules::drop_unspelled(TextDfa::State& state) const {
  // In JSON, a model that begins \u wants a letter such as \u00e9, and must not be led on to a control
  // character. So those that need \u are offered only by a state that takes no printable character.
  static const CharSet surrogates = {{0xD800, 0xDFFF}};
  static const CharSet all = ~surrogates, usual = ~(surrogates | CharSet{{0, 7}, {0xB, 0xB}, {0xE, 0x1F}});
  const bool takes_printable = !state.edges.empty() && state.edges.back().high >= ' ';
  const CharSet& kept = spelling_ == Spelling::json && takes_printable ? usual : all;
  for (const TextDfa::Edge& edge : std::exchange(state.edges, {})) {
    for (const CharSet::Range& range : kept.ranges()) {
      const char32_t low = std::max(edge.low, range.low), high = std::min(edge.high, range.high);
      if (low <= high) state.add({low, high, edge.target});
    }
  }
}

CharSet DfaRules::writable() const {
  const Alphabet& alphabet = builder_.alphabet();
  std::vector<CharSet::Range> ranges;
  for (char32_t character = 0; character < 0x80; ++character) {
    const bool is_escaped = spelling_ == Spelling::json && escaped_in_json().contains(character);
    const std::string bytes = is_escaped ? escape_for_json(character) : std::string(1, char(character));
    if (std::ranges::all_of(bytes, [&](uint8_t byte) { return alphabet[byte]; }))
      ranges.push_back({character, character});
  }
  // An alphabet with any lead byte has all continuation bytes.
  for (char32_t lead = 0xC2; lead <= 0xF4; ++lead) {
    const int tail = lead < 0xE0 ? 1 : lead < 0xF0 ? 2 : 3;
    const char32_t base = (lead & (0x3F >> tail)) << 6 * tail;
    const char32_t shortest = tail == 1 ? 0x80 : tail == 2 ? 0x800 : 0x10000;
    if (alphabet[lead])
      ranges.push_back(
          {std::max(base, shortest), std::min<char32_t>(base + (1 << 6 * tail) - 1, last_code_point)});
  }
  return CharSet(std::move(ranges));
}

Grammar::Position DfaRules::character_rule(const CharSet& characters) {
  const auto [known, is_new] = character_rules_.try_emplace(characters);
  if (!is_new) return known->second;
  const Position rule = known->second = builder_.add();
  const CharSet escaped = spelling_ == Spelling::json ? characters & escaped_in_json() : CharSet();
  const CharSet ascii = characters & CharSet{{0, 0x7F}} & ~escaped;
  for (const CharSet::Range& range : ascii.ranges())
    builder_.bytes(rule, range.low, range.high, Grammar::end);
  std::vector<std::string> escapes;
  for (const CharSet::Range& range : escaped.ranges()) {
    for (char32_t character = range.low; character <= range.high; ++character)
      escapes.push_back(escape_for_json(character));
  }
  builder_.choice(rule, std::move(escapes), Grammar::end);
  if (characters.overlaps(0x80, last_code_point))
    builder_.skip(rule, multibyte_rule(characters & CharSet{{0x80, last_code_point}}));
  return rule;
}

Grammar::Position DfaRules::multibyte_rule(const CharSet& characters) {
  const auto [known, is_new] = multibyte_rules_.try_emplace(characters);
  if (!is_new) return known->second;
  if (tails_.empty()) tails_.push_back(Grammar::end);
  while (tails_.size() < 4) {
    const Position longer = builder_.add();
    builder_.bytes(longer, 0x80, 0xBF, tails_.back());
    tails_.push_back(longer);
  }
  const Position rule = known->second = builder_.add();
  add_utf8(rule, characters & CharSet{{0x80, 0x7FF}}, 0, 0xC0, 32, 1);
  add_utf8(rule, characters & CharSet{{0x800, 0xFFFF}}, 0, 0xE0, 16, 2);
  add_utf8(rule, characters & CharSet{{0x10000, last_code_point}}, 0, 0xF0, 8, 3);
  return rule;
}

void DfaRules::add_utf8(Position from, const CharSet& characters, char32_t base, int first_byte, int values,
                        int tail) {
  builder_.budget().spend(4);
  const auto first_of = [&](int value) { return base + (char32_t(value) << 6 * tail); };
  for (int value = 0, last = 0; value < values; value = ++last) {
    if (characters.covers(first_of(value), first_of(value + 1) - 1)) {
      while (last + 1 < values && characters.covers(first_of(value), first_of(last + 2) - 1)) ++last;
      builder_.bytes(from, first_byte + value, first_byte + last, tails_[tail]);
    } else if (characters.overlaps(first_of(value), first_of(value + 1) - 1)) {
      const Position next = builder_.add();
      builder_.bytes(from, first_byte + value, first_byte + value, next);
      add_utf8(next, characters, first_of(value), 0x80, 64, tail - 1);
    }
  }
}

}  // namespace infer_dist::text
