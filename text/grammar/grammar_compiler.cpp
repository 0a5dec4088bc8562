#include "text/grammar/grammar_compiler.h"

#include <algorithm>
#include <optional>

#include "text/grammar/grammar_cache.h"
#include "text/grammar/uniqueness_tracker.h"

namespace infer_dist::text {
namespace {

class GrammarConstraint : public TokenConstraint {
 public:
  GrammarConstraint(GrammarCache& cache, CachedGrammar& grammar)
      : cache_(cache),
        grammar_(grammar),
        automaton_(grammar.automaton),
        state_(
            grammar.cursors.insert(grammar.cursors.end(), automaton_.state_at(automaton_.grammar().start))),
        starts_text_(grammar.settings.starts_text != 0) {
    if (automaton_.grammar().has_guards) tracker_.emplace(automaton_, cache.texts().alphabet());
    cache.account(grammar);
  }
  GrammarConstraint(const GrammarConstraint&) = delete;
  GrammarConstraint& operator=(const GrammarConstraint&) = delete;
  ~GrammarConstraint() override { grammar_.cursors.erase(state_); }

  SharedMask allowed() override { return tracker_ ? without_repetitions(grammar_mask()) : grammar_mask(); }

  bool advance(int32_t token) override {
    if (token < 0 || token >= cache_.texts().size()) return false;
    if (std::ranges::binary_search(grammar_.stop_tokens, token)) return may_stop();
    *state_ = state_after(token);
    starts_text_ = false;
    cache_.account(grammar_);
    return *state_ != Automaton::dead;
  }

  std::unique_ptr<TokenConstraint> fork() const override {
    auto other = std::make_unique<GrammarConstraint>(cache_, grammar_);
    *other->state_ = *state_;
    other->starts_text_ = starts_text_;
    other->tracker_ = tracker_;
    return other;
  }

 private:
  bool may_stop() const { return automaton_.is_accepting(*state_); }

  Automaton::State state_after(int32_t token) {
    if (const Automaton::State next = automaton_.step_marker(*state_, token); next != Automaton::dead)
      return next;
    if (automaton_.takes_any_token(*state_)) return *state_;
    if (starts_text_) {
      const std::optional<std::string> text = cache_.texts().as_first(token);
      return text ? walk(*text) : Automaton::dead;
    }
    const std::string& text = cache_.texts()[token];
    return text.empty() ? Automaton::dead : walk(text);
  }

  Automaton::State walk(std::string_view text) {
    return tracker_ ? tracker_->walk(*state_, text) : automaton_.walk(*state_, text);
  }

  SharedMask grammar_mask() {
    if (SharedMask known = stored_mask()) return known;
    SharedMask mask = stored_mask() = cache_.share(make_mask());
    cache_.account(grammar_);
    return mask;
  }

  // What the tracker refuses depends on the sequence's text, so it is found anew for each token. It is seldom
  // anything, and then the shared mask serves. The first mask already lacks those tokens.
  SharedMask without_repetitions(SharedMask mask) {
    if (starts_text_ || automaton_.takes_any_token(*state_)) return mask;
    std::vector<int32_t> refused = tracker_->refused_tokens(*state_, cache_.mask_builder());
    cache_.account(grammar_);
    std::erase_if(refused, [&](int32_t token) { return !allows_token(*mask, token); });
    if (refused.empty()) return mask;
    TokenMask narrowed = *mask;
    for (const int32_t token : refused) forbid_token(narrowed, token);
    return std::make_shared<const TokenMask>(std::move(narrowed));
  }

  void forbid_first_repetitions(TokenMask& mask) {
    const TokenTexts& texts = cache_.texts();
    for (int32_t token = 0; token < texts.size(); ++token) {
      if (!allows_token(mask, token) || texts[token].find(',') == std::string::npos) continue;
      if (UniquenessTracker(*tracker_).walk(*state_, texts.as_first(token).value_or("")) == Automaton::dead)
        forbid_token(mask, token);
    }
  }

  SharedMask& stored_mask() {
    if (starts_text_) return grammar_.first_mask;
    if (*state_ >= std::ssize(grammar_.masks)) grammar_.masks.resize(*state_ + 1);
    return grammar_.masks[*state_];
  }

  TokenMask make_mask() {
    MaskBuilder& builder = cache_.mask_builder();
    TokenMask mask = automaton_.takes_any_token(*state_) ? builder.every_token()
                     : starts_text_                      ? builder.as_first(automaton_, *state_)
                                                         : builder.after(automaton_, *state_);
    if (tracker_ && starts_text_ && !automaton_.takes_any_token(*state_)) forbid_first_repetitions(mask);
    for (const int32_t token : automaton_.grammar().marker_tokens) {
      if (automaton_.step_marker(*state_, token) != Automaton::dead) allow_token(mask, token);
    }
    for (const int32_t token : grammar_.stop_tokens) (may_stop() ? allow_token : forbid_token)(mask, token);
    return mask;
  }

  GrammarCache& cache_;
  CachedGrammar& grammar_;
  Automaton& automaton_;
  std::list<Automaton::State>::iterator state_;
  bool starts_text_;  // no text is decoded yet, so the decoder may strip the next token's leading space
  std::optional<UniquenessTracker> tracker_;  // only if the grammar has guards
};

// Leaves the output free until the trigger token, which opens a tool call, and applies `grammar` from that
// token on. A trigger inside the reasoning does not count.
class TriggeredConstraint : public TokenConstraint {
 public:
  TriggeredConstraint(std::unique_ptr<TokenConstraint> grammar, const GrammarSource::Settings& settings,
                      const TokenTexts& texts)
      : grammar_(std::move(grammar)), settings_(settings), texts_(texts) {
    if (settings.close_token < 0) return;
    phase_ = settings.reasoning == GrammarSource::Reasoning::open ? Phase::reasoning : Phase::opening;
  }

  SharedMask allowed() override { return phase_ == Phase::calls ? grammar_->allowed() : nullptr; }

  bool advance(int32_t token) override {
    phase_ = phase_after(token);
    return phase_ != Phase::calls || grammar_->advance(token);
  }

  std::unique_ptr<TokenConstraint> fork() const override {
    auto other = std::make_unique<TriggeredConstraint>(grammar_->fork(), settings_, texts_);
    other->phase_ = phase_;
    return other;
  }

 private:
  // These must agree with the frontend's ReasoningSplitter, which decides where calls are parsed: reasoning
  // opens at most once, and only after nothing but white space.
  enum class Phase { opening, reasoning, answer, calls };

  Phase phase_after(int32_t token) const {
    if (phase_ == Phase::reasoning) return token == settings_.close_token ? Phase::answer : phase_;
    if (token == settings_.trigger_token) return Phase::calls;
    if (phase_ != Phase::opening) return phase_;
    if (token == settings_.open_token) return Phase::reasoning;
    const bool has_words = token >= 0 && token < texts_.size() &&
                           texts_[token].find_first_not_of(" \t\r\n") != std::string::npos;
    return has_words ? Phase::answer : phase_;
  }

  std::unique_ptr<TokenConstraint> grammar_;
  GrammarSource::Settings settings_;
  const TokenTexts& texts_;
  Phase phase_ = Phase::answer;
};

}  // namespace

GrammarCompiler::GrammarCompiler(const Tokenizer& tokenizer, int32_t vocabulary_size, int64_t cache_bytes)
    : tokenizer_(tokenizer), vocabulary_size_(vocabulary_size), cache_bytes_(cache_bytes) {}

GrammarCompiler::~GrammarCompiler() = default;

std::unique_ptr<TokenConstraint> GrammarCompiler::start(std::string_view grammar,
                                                        std::span<const int32_t> stop_tokens) {
  if (!cache_) cache_ = std::make_unique<GrammarCache>(tokenizer_, vocabulary_size_, cache_bytes_);
  CachedGrammar& cached = cache_->find(grammar, stop_tokens);
  auto constraint = std::make_unique<GrammarConstraint>(*cache_, cached);
  if (cached.settings.trigger_token < 0) return constraint;
  return std::make_unique<TriggeredConstraint>(std::move(constraint), cached.settings, cache_->texts());
}

int64_t GrammarCompiler::cached_bytes() const { return cache_ ? cache_->bytes() : 0; }

}  // namespace infer_dist::text
