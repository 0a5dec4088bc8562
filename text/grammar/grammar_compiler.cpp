#include "text/grammar/grammar_compiler.h"

#include <algorithm>

#include "text/grammar/grammar_cache.h"

namespace infer_dist {
namespace {

class GrammarConstraint : public TokenConstraint {
 public:
  GrammarConstraint(GrammarCache& cache, CachedGrammar& grammar)
      : cache_(cache),
        grammar_(grammar),
        settings_(grammar.settings),
        automaton_(grammar.automaton),
        state_(
            grammar.cursors.insert(grammar.cursors.end(), automaton_.state_at(automaton_.grammar().start))),
        phase_(settings_.reasoning == GrammarSource::Reasoning::open ? Phase::reasoning : Phase::first) {
    cache.account(grammar);
  }
  GrammarConstraint(const GrammarConstraint&) = delete;
  GrammarConstraint& operator=(const GrammarConstraint&) = delete;
  ~GrammarConstraint() override { grammar_.cursors.erase(state_); }

  SharedMask allowed() override {
    if (SharedMask known = stored_mask()) return known;
    SharedMask mask = stored_mask() = cache_.share(make_mask());
    cache_.account(grammar_);
    return mask;
  }

  bool advance(int32_t token) override {
    if (token < 0 || token >= cache_.texts().size()) return false;
    if (std::ranges::binary_search(grammar_.stop_tokens, token)) return may_stop();
    if (phase_ == Phase::reasoning) {
      if (token != settings_.close_token) return true;
      *state_ = automaton_.state_at(automaton_.grammar().after_reasoning);
    } else if (may_open() && token == settings_.open_token) {
      phase_ = Phase::reasoning;
      return true;
    } else if (is_first_of_text()) {
      const std::optional<std::string> text = cache_.texts().as_first(token);
      *state_ = text ? automaton_.walk(*state_, *text) : Automaton::dead;
    } else {
      const std::string& text = cache_.texts()[token];
      *state_ = text.empty() ? Automaton::dead : automaton_.walk(*state_, text);
    }
    phase_ = Phase::answer;
    cache_.account(grammar_);
    return *state_ != Automaton::dead;
  }

  std::unique_ptr<TokenConstraint> fork() const override {
    auto other = std::make_unique<GrammarConstraint>(cache_, grammar_);
    *other->state_ = *state_;
    other->phase_ = phase_;
    return other;
  }

 private:
  enum class Phase { first, reasoning, answer };

  bool may_stop() const { return phase_ != Phase::reasoning && automaton_.is_complete(*state_); }
  bool may_open() const {
    return phase_ == Phase::first && settings_.reasoning == GrammarSource::Reasoning::may_open;
  }
  bool is_first_of_text() const { return phase_ == Phase::first && settings_.starts_text != 0; }

  SharedMask& stored_mask() {
    if (phase_ == Phase::first) return grammar_.first_mask;
    if (phase_ == Phase::reasoning) return grammar_.reasoning_mask;
    if (*state_ >= std::ssize(grammar_.masks)) grammar_.masks.resize(*state_ + 1);
    return grammar_.masks[*state_];
  }

  TokenMask make_mask() {
    MaskMaker& maker = cache_.mask_maker();
    TokenMask mask = phase_ == Phase::reasoning ? maker.every_token()
                     : is_first_of_text()       ? maker.as_first(automaton_, *state_)
                                                : maker.after(automaton_, *state_);
    if (may_open()) allow_token(mask, settings_.open_token);
    for (const int32_t token : grammar_.stop_tokens) (may_stop() ? allow_token : forbid_token)(mask, token);
    return mask;
  }

  GrammarCache& cache_;
  CachedGrammar& grammar_;
  const GrammarSource::Settings& settings_;
  Automaton& automaton_;
  std::list<Automaton::State>::iterator state_;
  Phase phase_;
};

}  // namespace

GrammarCompiler::GrammarCompiler(const Tokenizer& tokenizer, int32_t vocabulary_size, int64_t cache_bytes)
    : tokenizer_(tokenizer), vocabulary_size_(vocabulary_size), cache_bytes_(cache_bytes) {}

GrammarCompiler::~GrammarCompiler() = default;

std::unique_ptr<TokenConstraint> GrammarCompiler::start(std::string_view grammar,
                                                        std::span<const int32_t> stop_tokens) {
  if (!cache_) cache_ = std::make_unique<GrammarCache>(tokenizer_, vocabulary_size_, cache_bytes_);
  return std::make_unique<GrammarConstraint>(*cache_, cache_->find(grammar, stop_tokens));
}

int64_t GrammarCompiler::cached_bytes() const { return cache_ ? cache_->bytes() : 0; }

}  // namespace infer_dist
