#include "text/tokenizer/pre_tokenizer.h"

#include <utility>

#include "text/tokenizer/byte_level.h"
#include "text/tokenizer/pattern.h"

namespace infer_dist::text {
namespace {

// The `behavior` of a Split stage: what happens to the parts of the text that its pattern matches.
enum class Delimiters { removed, isolated, merged_with_previous, merged_with_next, contiguous };

Delimiters read_delimiters(const JsonField& setting) {
  if (setting.string() == "Removed") return Delimiters::removed;
  if (setting.string() == "Isolated") return Delimiters::isolated;
  if (setting.string() == "MergedWithPrevious") return Delimiters::merged_with_previous;
  if (setting.string() == "MergedWithNext") return Delimiters::merged_with_next;
  if (setting.string() == "Contiguous") return Delimiters::contiguous;
  refuse_name(setting);
}

struct SplitStage {
  TextPattern pattern;
  Delimiters delimiters = Delimiters::isolated;
  bool invert = false;  // the delimiters are what lies between the matches

  bool joins(bool left_is_delimiter, bool right_is_delimiter) const {
    switch (delimiters) {
      case Delimiters::merged_with_previous: return !left_is_delimiter && right_is_delimiter;
      case Delimiters::merged_with_next: return left_is_delimiter && !right_is_delimiter;
      case Delimiters::contiguous: return left_is_delimiter == right_is_delimiter;
      default: return false;
    }
  }

  void operator()(PreTokenizer::Word word, const PreTokenizer::Sink& sink) const {
    size_t begin = 0;  // [begin, end) is the word being collected
    size_t end = 0;
    bool after_delimiter = false;
    const auto flush = [&] {
      if (delimiters != Delimiters::removed || !after_delimiter) {
        sink({word.text.substr(begin, end - begin), word.at_start && begin == 0});
      }
      begin = end;
    };
    const auto add_part = [&](size_t part_end, bool is_delimiter) {
      if (!joins(after_delimiter, is_delimiter)) flush();
      end = part_end;
      after_delimiter = is_delimiter;
    };
    for (const std::string_view match : pattern.find_all(word.text)) {
      const size_t offset = match.data() - word.text.data();
      if (offset > end) add_part(offset, invert);
      add_part(offset + match.size(), !invert);
    }
    if (word.text.size() > end) add_part(word.text.size(), invert);
    flush();
  }
};

SplitStage read_digits_stage(const JsonField& setting) {
  allow_options(setting, {"individual_digits"});
  // Hugging Face's tokenizers tests for digits by Unicode 17, although its regexes follow Unicode 16. So the
  // digits that are new in 17 are listed by hand.
  const std::string digit = R"([\p{N}\x{11DE0}-\x{11DE9}\x{16FF4}-\x{16FF6}])";
  return {TextPattern::regex(setting["individual_digits"].boolean_or(false) ? digit : digit + '+')};
}

void add_byte_level_stages(const JsonField& setting, std::vector<PreTokenizer::Stage>& stages) {
  allow_options(setting, {"add_prefix_space", "trim_offsets", "use_regex"});
  if (setting["add_prefix_space"].boolean_or(true)) {
    stages.emplace_back([](PreTokenizer::Word word, const PreTokenizer::Sink& sink) {
      sink({std::string(word.text.starts_with(' ') ? "" : " ").append(word.text), word.at_start});
    });
  }
  if (setting["use_regex"].boolean_or(true)) {
    // GPT-2's regex for words, which tokenizer.json implies but does not contain.
    stages.emplace_back(SplitStage{
        TextPattern::regex(R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)")});
  }
  stages.emplace_back([](PreTokenizer::Word word, const PreTokenizer::Sink& sink) {
    sink({to_byte_level(word.text), word.at_start});
  });
}

void add_metaspace_stages(const Metaspace& metaspace, std::vector<PreTokenizer::Stage>& stages) {
  stages.emplace_back([metaspace, space = TextPattern::literal(" ")](PreTokenizer::Word word,
                                                                     const PreTokenizer::Sink& sink) {
    std::string text =
        space.replace_all(word.text, metaspace.replacement, max_rewritten_size(word.text.size()));
    const bool prepend = metaspace.prepend == Metaspace::Prepend::always ||
                         (metaspace.prepend == Metaspace::Prepend::first && word.at_start);
    if (prepend && !text.starts_with(metaspace.replacement)) text.insert(0, metaspace.replacement);
    sink({text, word.at_start});
  });
  if (metaspace.split) {
    stages.emplace_back(
        SplitStage{TextPattern::literal(metaspace.replacement), Delimiters::merged_with_next});
  }
}

}  // namespace

Metaspace::Metaspace(const JsonField& setting)
    : replacement(read_character(setting["replacement"])), split(setting["split"].boolean_or(true)) {
  allow_options(setting, {"replacement", "prepend_scheme", "split", "add_prefix_space", "str_rep"});
  const JsonField scheme = setting["prepend_scheme"];
  if (!setting["add_prefix_space"].boolean_or(true) || (!scheme.is_null() && scheme.string() == "never")) {
    prepend = Prepend::never;
  } else if (!scheme.is_null() && scheme.string() != "always") {
    if (scheme.string() != "first") refuse_name(scheme);
    prepend = Prepend::first;
  }
}

PreTokenizer::PreTokenizer(const JsonField& setting) {
  bool respelled = false;
  for (const JsonField& stage : stages_of(setting, "pretokenizers")) {
    const std::string& type = stage_type(stage);
    if (type == "Split") {
      allow_options(stage, {"pattern", "behavior", "invert"});
      stages_.emplace_back(SplitStage{TextPattern::read(stage["pattern"]), read_delimiters(stage["behavior"]),
                                      stage["invert"].boolean_or(false)});
    } else if (type == "Digits") {
      stages_.emplace_back(read_digits_stage(stage));
    } else if (type != "ByteLevel" && type != "Metaspace") {
      refuse_name(stage["type"]);
    } else if (std::exchange(respelled, true)) {
      stage.fail("only one ByteLevel or Metaspace stage is supported");
    } else if (type == "ByteLevel") {
      add_byte_level_stages(stage, stages_);
    } else {
      add_metaspace_stages(Metaspace(stage), stages_);
    }
  }
}

void PreTokenizer::split_from(size_t stage, Word text, const Sink& sink) const {
  if (text.text.empty()) return;
  if (stage == stages_.size()) {
    sink(text);
    return;
  }
  const auto next = [&](Word word) { split_from(stage + 1, word, sink); };
  // std::cref lets the std::function hold the lambda without a heap allocation.
  stages_[stage](text, std::cref(next));
}

}  // namespace infer_dist::text
