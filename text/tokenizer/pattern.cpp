#include "text/tokenizer/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <new>

#include "core/base/error.h"
#include "core/base/format.h"
#include "text/tokenizer/regex_syntax.h"
#include "text/tokenizer/unicode_versions.h"
#include "text/utf8.h"

namespace infer_dist::text {
namespace {

template <typename Object>
using Pcre2Pointer = std::unique_ptr<Object, void (*)(Object*)>;

template <typename Object>
Pcre2Pointer<Object> own_pcre2(Object* object, void (*release)(Object*)) {
  if (object == nullptr) throw std::bad_alloc();
  return {object, release};
}

std::string pcre2_message(int code) {
  std::array<PCRE2_UCHAR, 256> buffer{};
  if (pcre2_get_error_message(code, buffer.data(), buffer.size()) < 0) return fmt::format("error {}", code);
  return reinterpret_cast<const char*>(buffer.data());
}

}  // namespace

class TextPattern::Compiled {
 public:
  explicit Compiled(std::string_view expression) : expression_(expression) {
    const std::string translated = to_pcre2_syntax(expression);
    const auto context = own_pcre2(pcre2_compile_context_create(nullptr), pcre2_compile_context_free);
    pcre2_set_newline(context.get(), PCRE2_NEWLINE_LF);
    int error = 0;
    PCRE2_SIZE offset = 0;
    code_.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(translated.data()), translated.size(),
                              PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE, &error, &offset, context.get()));
    if (!code_) {
      throw InputError("tokenizer.json: {} in the regular expression {}", pcre2_message(error),
                       quote(expression));
    }
    // The result is ignored: if the system forbids executable memory, PCRE2 falls back to its interpreter.
    pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);
  }

  std::vector<std::string_view> find_all(std::string_view text) const {
    const std::optional<std::string> older = with_older_characters(text);
    const auto* subject = reinterpret_cast<PCRE2_SPTR>(older ? older->data() : text.data());
    const auto data = own_pcre2(pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
    const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer(data.get());
    const auto limits = limits_for(text.size());
    const auto search = [&](size_t from, uint32_t options) {
      return pcre2_match(code_.get(), subject, text.size(), from, options | PCRE2_NO_UTF_CHECK, data.get(),
                         limits.get());
    };

    std::vector<std::string_view> matches;
    size_t from = 0;
    size_t last_end = std::string_view::npos;
    while (true) {
      int result = search(from, 0);
      // If the JIT's stack overflows, retry with the interpreter, which backtracks on the heap.
      if (result == PCRE2_ERROR_JIT_STACKLIMIT) result = search(from, PCRE2_NO_JIT);
      if (result == PCRE2_ERROR_NOMATCH) break;
      if (result < 0) {
        throw InputError("the tokenizer's regular expression {} fails on this text: {}", quote(expression_),
                         pcre2_message(result));
      }
      // As in Hugging Face's tokenizers, an empty match at the end of the previous match does not count.
      if (bounds[1] != last_end) matches.push_back(text.substr(bounds[0], bounds[1] - bounds[0]));
      from = last_end = bounds[1];
      if (from == text.size()) break;
      if (bounds[0] == bounds[1]) from += first_character_length(text.substr(from));
    }
    return matches;
  }

 private:
  // These limits are enough for any expression that is linear in the text, and stop one that backtracks
  // exponentially.
  static Pcre2Pointer<pcre2_match_context> limits_for(size_t bytes) {
    constexpr uint32_t max_heap_kibibytes = 1 << 20;
    auto context = own_pcre2(pcre2_match_context_create(nullptr), pcre2_match_context_free);
    pcre2_set_match_limit(context.get(), std::min<uint64_t>(10'000'000 + 16 * bytes, UINT32_MAX));
    pcre2_set_heap_limit(context.get(), max_heap_kibibytes);
    return context;
  }

  std::string expression_;
  Pcre2Pointer<pcre2_code> code_{nullptr, pcre2_code_free};
};

TextPattern TextPattern::literal(std::string text) {
  if (text.empty()) return regex("");
  TextPattern pattern;
  pattern.literal_ = std::move(text);
  return pattern;
}

TextPattern TextPattern::regex(std::string_view expression) {
  TextPattern pattern;
  pattern.compiled_ = std::make_shared<const Compiled>(expression);
  return pattern;
}

TextPattern TextPattern::read(const JsonField& setting) {
  allow_options(setting, {"String", "Regex"});
  return setting["Regex"].is_null() ? literal(setting["String"].string()) : regex(setting["Regex"].string());
}

std::vector<std::string_view> TextPattern::find_all(std::string_view text) const {
  if (text.empty()) return {};
  if (compiled_) return compiled_->find_all(text);
  std::vector<std::string_view> matches;
  for (size_t at = text.find(literal_); at != std::string_view::npos;
       at = text.find(literal_, at + literal_.size())) {
    matches.push_back(text.substr(at, literal_.size()));
  }
  return matches;
}

std::string TextPattern::replace_all(std::string_view text, std::string_view replacement,
                                     size_t max_bytes) const {
  std::string result;
  size_t copied = 0;
  for (const std::string_view match : find_all(text)) {
    const size_t offset = match.data() - text.data();
    result.append(text.substr(copied, offset - copied)).append(replacement);
    copied = offset + match.size();
    if (result.size() > max_bytes) {
      throw InputError("the tokenizer's replacements turn a text into more than {}",
                       format_bytes(static_cast<int64_t>(max_bytes)));
    }
  }
  return result.append(text.substr(copied));
}

}  // namespace infer_dist::text
