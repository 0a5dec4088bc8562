#include "text/grammar/regex/regex_compiler.h"

#include <algorithm>
#include <array>
#include <compare>
#include <map>
#include <set>
#include <utility>

// Thompson's construction makes an NFA, and the subset construction makes that a DFA. An assertion about the
// rest of the text, such as a lookahead or $, is compiled to a DFA of its own, which runs beside every NFA
// thread that has passed the assertion.

namespace infer_dist::text {
namespace {

// What comes before a place in the text, for ^ and \b. `doubtful` is a character that only some dialects
// count as a word's.
enum class Preceding { nothing, word, other, doubtful };

bool has_word_boundary(const RegexNode& node) {
  return node.kind == RegexNode::Kind::word_boundary || std::ranges::any_of(node.children, has_word_boundary);
}

class RegexCompiler {
 public:
  RegexCompiler(const RegexNode& regex, RegexMatch match, Reading reading, GrammarBudget& budget)
      : reading_(reading),
        budget_(budget),
        open_end_(match != RegexMatch::whole),
        tracks_words_(has_word_boundary(regex)) {
    nfa_.push_back({open_end_ ? &any_character_ : nullptr, matched});
    start_ = add(regex, matched);
    if (match == RegexMatch::anywhere) start_ = add_loop(any_character_, start_);
  }

  TextDfa determinise(Preceding preceding) {
    number(closure({{start_}}, preceding));
    TextDfa dfa;
    while (dfa.states.size() < subsets_.size()) dfa.states.push_back(expand(*subsets_[dfa.states.size()]));
    dfa.trim();
    return dfa;
  }

 private:
  using Kind = RegexNode::Kind;
  static constexpr int32_t matched = 0;  // the NFA's accepting state

  // Consumes a character, passes an assertion, or, without a node, forks to `next` and `other`.
  struct NfaState {
    const RegexNode* node = nullptr;
    int32_t next = matched, other = matched;
  };
  struct Thread {
    int32_t state;
    std::vector<std::pair<int32_t, int32_t>>
        assertions;  // undecided: an index into `assertions_`, and its state

    auto operator<=>(const Thread&) const = default;
  };
  using Threads = std::vector<Thread>;

  int32_t add_state(NfaState state) {
    nfa_.push_back(state);
    return static_cast<int32_t>(nfa_.size()) - 1;
  }

  int32_t add_loop(const RegexNode& body, int32_t next) {
    const int32_t fork = add_state({.other = next}), first = add(body, fork);
    nfa_[fork].next = first;
    return fork;
  }

  // Returns a state that matches `node`, and then goes on at `next`.
  int32_t add(const RegexNode& node, int32_t next) {
    budget_.spend(1);
    if (node.kind == Kind::sequence) {
      for (size_t index = node.children.size(); index-- > 0;) next = add(node.children[index], next);
      return next;
    }
    if (node.kind == Kind::alternation) {
      int32_t first = add(node.children[0], next);
      for (size_t index = 1; index < node.children.size(); ++index)
        first = add_state({nullptr, add(node.children[index], next), first});
      return first;
    }
    if (node.kind != Kind::repetition) return add_state({&node, next});
    const RegexNode& body = node.children[0];
    int32_t first = next;
    if (node.times.most == CountRange::unlimited) {
      first = add_loop(body, next);
    } else {
      for (int32_t count = node.times.least; count < node.times.most; ++count)
        first = add_state({nullptr, add(body, first), next});
    }
    for (int32_t count = 0; count < node.times.least; ++count) first = add(body, first);
    return first;
  }

  // The texts that may follow an assertion.
  TextDfa compile_assertion(const RegexNode& node, Preceding preceding) {
    if (node.kind == Kind::text_start)
      return preceding == Preceding::nothing ? TextDfa::any_text() : TextDfa();
    if (node.kind == Kind::text_end) {
      // Python's $ also matches before a final newline.
      const std::array<std::string_view, 2> rests = {"", reading_ == Reading::strict ? "" : "\n"};
      return TextDfa::of_texts(rests, budget_);
    }
    if (node.kind == Kind::word_boundary && preceding == Preceding::doubtful)
      return reading_ == Reading::strict ? TextDfa() : TextDfa::any_text();
    const bool is_boundary = node.kind == Kind::word_boundary;
    const bool negative = is_boundary ? preceding == Preceding::word : node.kind == Kind::negative_lookahead;
    const TextDfa ahead = RegexCompiler(is_boundary ? word_character_ : node.children[0], RegexMatch::prefix,
                                        negative ? opposite(reading_) : reading_, budget_)
                              .determinise(preceding);
    return negative ? ahead.complement(budget_) : ahead;
  }

  // Adds an assertion's state to the thread, unless it is decided. Returns false if it has failed.
  bool carry(Thread& thread, int32_t assertion, int32_t state) const {
    if (state == TextDfa::dead || assertions_[assertion].empty()) return false;
    if (assertions_[assertion].accepts_any_rest(state)) return true;
    const std::pair entry(assertion, state);
    const auto place = std::ranges::lower_bound(thread.assertions, entry);
    if (place == thread.assertions.end() || *place != entry) thread.assertions.insert(place, entry);
    return true;
  }

  // Follows forks and assertions. Returns the threads that await a character or have matched, sorted.
  Threads closure(Threads pending, Preceding preceding) {
    std::set<Thread> seen;
    Threads waiting;
    while (!pending.empty()) {
      Thread thread = std::move(pending.back());
      pending.pop_back();
      budget_.spend(1 + thread.assertions.size());
      if (!seen.insert(thread).second) continue;
      const NfaState state = nfa_[thread.state];
      if (thread.state == matched && open_end_ && thread.assertions.empty()) return {thread};  // for good
      if (thread.state == matched || (state.node != nullptr && state.node->kind == Kind::character)) {
        waiting.push_back(std::move(thread));
        continue;
      }
      thread.state = state.next;
      if (state.node == nullptr) {
        pending.push_back({state.other, thread.assertions});
      } else {
        const auto [known, is_new] =
            assertion_numbers_.try_emplace({state.node, preceding}, static_cast<int32_t>(assertions_.size()));
        if (is_new) assertions_.push_back(compile_assertion(*state.node, preceding));
        if (!carry(thread, known->second, 0)) continue;
      }
      pending.push_back(std::move(thread));
    }
    std::ranges::sort(waiting);
    return waiting;
  }

  int32_t number(Threads threads) {
    const auto [known, is_new] =
        numbers_.try_emplace(std::move(threads), static_cast<int32_t>(subsets_.size()));
    if (is_new) {
      budget_.spend(8);
      subsets_.push_back(&known->first);
    }
    return known->second;
  }

  // Sorted code points, between two of which all characters move the threads alike.
  std::vector<char32_t> cuts(const Threads& threads) {
    std::vector<char32_t> points;
    const auto cut = [&](const auto& ranges) {
      budget_.spend(ranges.size() / 4);
      for (const auto& range : ranges) points.insert(points.end(), {range.low, range.high + 1});
    };
    if (tracks_words_) {
      cut(word_character_.characters.strict.ranges());
      cut(word_character_.characters.lenient.ranges());
    }
    for (const Thread& thread : threads) {
      if (const RegexNode* node = nfa_[thread.state].node) cut(node->characters.in(reading_).ranges());
      for (const auto& [assertion, state] : thread.assertions)
        cut(assertions_[assertion].states[state].edges);
    }
    std::ranges::sort(points);
    points.erase(std::unique(points.begin(), points.end()), points.end());
    return points;
  }

  Threads advance(const Threads& threads, char32_t character) {
    Threads moved;
    size_t work = threads.size();
    for (const Thread& thread : threads) {
      const NfaState& state = nfa_[thread.state];
      if (state.node == nullptr || !state.node->characters.in(reading_).contains(character)) continue;
      Thread next{state.next};
      work += thread.assertions.size();
      const auto survives = [&](const std::pair<int32_t, int32_t>& entry) {
        return carry(next, entry.first, assertions_[entry.first].step(entry.second, character));
      };
      if (std::ranges::all_of(thread.assertions, survives)) moved.push_back(std::move(next));
    }
    budget_.spend(1 + work / 4);
    return moved;
  }

  TextDfa::State expand(const Threads& threads) {
    TextDfa::State result;
    const auto holds_at_end = [&](const std::pair<int32_t, int32_t>& entry) {
      return assertions_[entry.first].states[entry.second].accepting;
    };
    result.accepting = std::ranges::any_of(threads, [&](const Thread& thread) {
      return thread.state == matched && std::ranges::all_of(thread.assertions, holds_at_end);
    });
    std::map<std::pair<Threads, Preceding>, int32_t> targets;  // many ranges share a closure
    const std::vector<char32_t> points = cuts(threads);
    for (size_t index = 0; index + 1 < points.size(); ++index) {
      const char32_t low = points[index];
      Threads moved = advance(threads, low);
      if (moved.empty()) continue;
      const CharClass& word = word_character_.characters;
      const Preceding preceding = !tracks_words_ || !word.lenient.contains(low) ? Preceding::other
                                  : word.strict.contains(low)                   ? Preceding::word
                                                                                : Preceding::doubtful;
      const auto [known, is_new] = targets.try_emplace({std::move(moved), preceding});
      if (is_new) known->second = number(closure(known->first.first, preceding));
      result.add({low, points[index + 1] - 1, known->second});
    }
    return result;
  }

  const RegexNode any_character_{Kind::character, {}, ~CharClass()};
  const RegexNode word_character_{Kind::character, {}, CharClass::word()};
  Reading reading_;
  GrammarBudget& budget_;
  bool open_end_;  // any text may follow the match
  bool tracks_words_;
  std::vector<NfaState> nfa_;
  int32_t start_ = matched;
  std::vector<TextDfa> assertions_;
  std::map<std::pair<const RegexNode*, Preceding>, int32_t> assertion_numbers_;
  std::map<Threads, int32_t> numbers_;
  std::vector<const Threads*> subsets_;  // by DFA state
};

}  // namespace

TextDfa compile_regex(const RegexNode& regex, RegexMatch match, Reading reading, GrammarBudget& budget) {
  return RegexCompiler(regex, match, reading, budget).determinise(Preceding::nothing);
}

}  // namespace infer_dist::text
