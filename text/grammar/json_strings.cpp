#include "text/grammar/json_strings.h"

#include <array>
#include <map>

#include "text/grammar/json_node.h"

namespace infer_dist::text {
namespace {

// The states of a small DFA that reads one character of a JSON string. `boundary` is between two characters,
// and `escaped` after a backslash. `tail_N` awaits N more UTF-8 continuation bytes. `lead_XX` follows the
// lead byte XX, which restricts the next byte's range. It lacks the escapes \/ and \u.
enum CharacterState {
  boundary,
  escaped,
  tail_1,
  tail_2,
  tail_3,
  lead_e0,
  lead_ed,
  lead_f0,
  lead_f4,
  state_count
};
using CharacterPositions = std::array<Grammar::Position, state_count>;

// A transition of that DFA, on any byte from `low` to `high`.
struct CharacterStep {
  CharacterState from;
  uint8_t low, high;
  CharacterState to;
};

constexpr CharacterStep character_steps[] = {
    {boundary, ' ', '!', boundary},  {boundary, '#', '[', boundary},  {boundary, '\\', '\\', escaped},
    {boundary, ']', 0x7F, boundary}, {boundary, 0xC2, 0xDF, tail_1},  {boundary, 0xE0, 0xE0, lead_e0},
    {boundary, 0xE1, 0xEC, tail_2},  {boundary, 0xED, 0xED, lead_ed}, {boundary, 0xEE, 0xEF, tail_2},
    {boundary, 0xF0, 0xF0, lead_f0}, {boundary, 0xF1, 0xF3, tail_3},  {boundary, 0xF4, 0xF4, lead_f4},
    {escaped, '"', '"', boundary},   {escaped, '\\', '\\', boundary}, {escaped, 'b', 'b', boundary},
    {escaped, 'f', 'f', boundary},   {escaped, 'n', 'n', boundary},   {escaped, 'r', 'r', boundary},
    {escaped, 't', 't', boundary},   {tail_1, 0x80, 0xBF, boundary},  {tail_2, 0x80, 0xBF, tail_1},
    {tail_3, 0x80, 0xBF, tail_2},    {lead_e0, 0xA0, 0xBF, tail_1},   {lead_ed, 0x80, 0x9F, tail_1},
    {lead_f0, 0x90, 0xBF, tail_2},   {lead_f4, 0x80, 0x8F, tail_2}};

// Adds a copy of the DFA to the grammar, and returns the position of each state. A character starts at the
// returned `boundary` position, and ends at `after`. `text_limit` is stored for the `boundary` position (see
// Grammar::text_limit). Pass the string's maximum length to enable MaskBuilder's fast path there, or else 0.
CharacterPositions add_character(GrammarBuilder& builder, int32_t text_limit, Grammar::Position after) {
  CharacterPositions positions;
  for (int state = 0; state < state_count; ++state)
    positions[state] = builder.add(state == boundary ? text_limit : 0);
  for (const CharacterStep& step : character_steps) {
    builder.bytes(positions[step.from], step.low, step.high,
                  step.to == boundary ? after : positions[step.to]);
  }
  return positions;
}

// Adds the hex digits after \u. A high surrogate must be followed by an escaped low one.
void add_code_point_escape(GrammarBuilder& builder, Grammar::Position from, Grammar::Position after) {
  // Returns a new position from which any of `bytes` leads to `to`.
  const auto before = [&](std::string_view bytes, Grammar::Position to) {
    const Grammar::Position position = builder.add();
    builder.any_of(position, bytes, to);
    return position;
  };
  const auto digit_before = [&](Grammar::Position to) {
    const Grammar::Position position = builder.add();
    builder.bytes(position, '0', '9', to);
    builder.bytes(position, 'a', 'f', to);
    builder.bytes(position, 'A', 'F', to);
    return position;
  };
  const Grammar::Position last_two = digit_before(digit_before(after));
  builder.any_of(from, "0123456789abcefABCEF", digit_before(last_two));
  const Grammar::Position after_d = before("01234567", last_two);
  builder.any_of(from, "dD", after_d);
  const Grammar::Position low_half = before("\\", before("u", before("dD", before("cdefCDEF", last_two))));
  builder.any_of(after_d, "89abAB", digit_before(digit_before(low_half)));
}

}  // namespace

Grammar::Position add_string_rule(GrammarBuilder& builder, CountRange length, bool canonical) {
  const Grammar::Position rule = builder.add();
  if (length.empty()) return rule;
  const Grammar::Position loop = builder.text(rule, "\""), exit = builder.add();
  const CharacterPositions character = add_character(builder, length.most, loop);
  if (!canonical) {
    builder.any_of(character[escaped], "/", loop);
    add_code_point_escape(builder, builder.text(character[escaped], "u"), loop);
  }
  builder.repeat(loop, length, character[boundary], exit);
  builder.any_of(exit, "\"", Grammar::end);
  return rule;
}

Grammar::Position add_other_key_rule(GrammarBuilder& builder, const std::vector<std::string_view>& names) {
  // `loop` accepts the rest of a key that has diverged from every name.
  const Grammar::Position loop = builder.add();
  CharacterPositions diverged = add_character(builder, CountRange::unlimited, loop);
  builder.skip(loop, diverged[boundary]);
  builder.any_of(loop, "\"", Grammar::end);
  // After a whole character the key may also end, so continue at `loop`.
  diverged[boundary] = loop;

  std::vector<std::string> spellings;
  spellings.reserve(names.size());
  for (const std::string_view name : names) spellings.push_back(spell_json_string(name));
  std::ranges::sort(spellings);

  // Until it diverges, the key walks a trie of the quoted names. A Branch is a node of that trie: `names` are
  // the names that share their first `depth` bytes, and `state` is the DFA's state after those bytes.
  struct Branch {
    Grammar::Position position;
    CharacterState state;
    size_t depth;
    std::span<const std::string> names;
  };
  const Grammar::Position rule = builder.add();
  std::vector<Branch> branches = {{builder.add(CountRange::unlimited), boundary, 1, spellings}};
  builder.any_of(rule, "\"", branches.back().position);
  while (!branches.empty()) {
    const Branch branch = branches.back();
    branches.pop_back();
    const auto next_byte = [&](const std::string& name) -> int { return uint8_t(name[branch.depth]); };
    // The key may end here, unless that would make it one of the names.
    if (branch.state == boundary && !std::ranges::binary_search(branch.names, '"', {}, next_byte)) {
      builder.any_of(branch.position, "\"", Grammar::end);
    }
    for (const CharacterStep& step : character_steps) {
      // Split the transition's byte range. `name_byte` is the lowest value from `low` up that continues some
      // name, and it leads to a child branch. The values in [low, name_byte) continue none, so they diverge.
      for (int low = step.low; step.from == branch.state && low <= step.high;) {
        const auto first = std::ranges::lower_bound(branch.names, low, {}, next_byte);
        const int name_byte = std::min(first == branch.names.end() ? 256 : next_byte(*first), step.high + 1);
        if (name_byte > low) builder.bytes(branch.position, low, name_byte - 1, diverged[step.to]);
        if (name_byte > step.high) break;
        const Grammar::Position next = builder.add(step.to == boundary ? CountRange::unlimited : 0);
        builder.bytes(branch.position, name_byte, name_byte, next);
        const auto last = std::ranges::upper_bound(branch.names, name_byte, {}, next_byte);
        branches.push_back({next, step.to, branch.depth + 1, {first, last}});
        low = name_byte + 1;
      }
    }
  }
  return rule;
}

Grammar::Position add_text_rule(GrammarBuilder& builder, std::span<const std::string_view> avoided,
                                CountRange length) {
  const Grammar::Position rule = builder.add();
  if (length.empty()) return rule;
  // One position for each prefix of an avoided text that the output may currently end in. They all share the
  // length counter.
  std::map<std::string, Grammar::Position> after_prefix = {{"", rule}};
  for (const std::string_view text : avoided) {
    for (size_t size = 1; size < text.size(); ++size)
      after_prefix.emplace(text.substr(0, size), builder.add());
  }
  constexpr Grammar::Position forbidden = -1;
  // The position after `byte` when the output ends in `prefix`, or `forbidden` if that completes an avoided
  // text.
  const auto next_position = [&](const std::string& prefix, int byte) {
    const std::string alone(1, static_cast<char>(byte));
    for (const std::string& ending : {prefix + alone, alone}) {
      if (std::ranges::count(avoided, ending) > 0) return forbidden;
      if (const auto found = after_prefix.find(ending); found != after_prefix.end()) return found->second;
    }
    return rule;
  };

  const CharacterPositions multibyte = add_character(builder, 0, rule);
  for (const auto& [prefix, loop] : after_prefix) {
    const Grammar::Position character = builder.add();
    builder.repeat(loop, length, character, Grammar::end);
    for (const CharacterStep& step : character_steps) {
      if (step.from == boundary && step.low >= 0x80)
        builder.bytes(character, step.low, step.high, multibyte[step.to]);
    }
    // One edge for each run of ASCII characters that lead to the same position.
    for (int low = 0, high = 0; low < 0x80; low = ++high) {
      const Grammar::Position next = next_position(prefix, low);
      while (high < 0x7F && next_position(prefix, high + 1) == next) ++high;
      if (next != forbidden) builder.bytes(character, low, high, next);
    }
  }
  return rule;
}

}  // namespace infer_dist::text
