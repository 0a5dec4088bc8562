#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/tokenizer_file.h"

// The tokenizer's stage that splits a text into words before BPE.

namespace infer_dist::text {

// SentencePiece's convention of writing spaces as "▁". The pre-tokenizer and the decoder both have these
// settings.
struct Metaspace {
  enum class Prepend { always, first, never };

  explicit Metaspace(const JsonField& setting);

  std::string replacement;
  Prepend prepend = Prepend::always;
  bool split;
};

// The "pre_tokenizer" of a tokenizer.json: cuts a text into words, which no token spans.
class PreTokenizer {
 public:
  struct Word {
    std::string_view text;  // valid only during the call that receives it
    bool at_start;          // the word begins the whole input, with no added token before it
  };
  using Sink = std::function<void(Word)>;
  using Stage = std::function<void(Word, const Sink&)>;

  explicit PreTokenizer(const JsonField& setting);

  // Passes each non-empty word to `sink`, in order.
  void split(Word text, const Sink& sink) const { split_from(0, text, sink); }

 private:
  void split_from(size_t stage, Word text, const Sink& sink) const;

  std::vector<Stage> stages_;
};

}  // namespace infer_dist::text
