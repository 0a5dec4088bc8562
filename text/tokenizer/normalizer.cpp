#include "text/tokenizer/normalizer.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>

#include "core/base/error.h"
#include "text/tokenizer/pattern.h"
#include "text/tokenizer/unicode_versions.h"
#include "text/utf8.h"

namespace infer_dist::text {
namespace {

// Applies NFC, NFD, NFKC or NFKD. It avoids utf8proc_map, which sorts a run of combining marks in quadratic
// time.
class NormalForm {
 public:
  NormalForm(bool compose, bool compatibility)
      : options_(static_cast<utf8proc_option_t>(UTF8PROC_STABLE |
                                                (compose ? UTF8PROC_COMPOSE : UTF8PROC_DECOMPOSE) |
                                                (compatibility ? UTF8PROC_COMPAT : 0))) {}

  std::string operator()(std::string_view text, size_t /*max_bytes*/) const {
    std::string result;
    result.reserve(text.size());
    std::vector<utf8proc_int32_t> run;  // code points that are decomposed but not yet written
    while (!text.empty()) {
      const std::string_view character = text.substr(0, first_character_length(text));
      const char32_t code_point = first_code_point(character);
      text.remove_prefix(character.size());
      // Fast path: an ASCII character that is followed by ASCII or the end composes with nothing, and is
      // copied. So is a character that Hugging Face's tokenizers, with its older Unicode version, does not
      // normalize.
      if (code_point < 0x80 ? text.empty() || first_character_length(text) == 1
                            : is_kept_from_normalization(code_point)) {
        write(run, result);
        result += character;
      } else {
        decompose(code_point, run);
      }
    }
    write(run, result);
    return result;
  }

 private:
  static int combining_class(utf8proc_int32_t code_point) {
    return utf8proc_get_property(code_point)->combining_class;
  }

  static size_t checked(utf8proc_ssize_t length, size_t capacity) {
    if (length < 0) throw Error("Unicode normalization failed: {}", utf8proc_errmsg(length));
    if (static_cast<size_t>(length) > capacity)
      throw Error("Unicode normalization gave {} characters for one", length);
    return length;
  }

  void decompose(char32_t code_point, std::vector<utf8proc_int32_t>& run) const {
    std::array<utf8proc_int32_t, 32> parts;  // the longest decomposition has 18
    int boundary_class = 0;
    const auto length = utf8proc_decompose_char(static_cast<utf8proc_int32_t>(code_point), parts.data(),
                                                parts.size(), options_, &boundary_class);
    run.insert(run.end(), parts.begin(), parts.begin() + checked(length, parts.size()));
  }

  void write(std::vector<utf8proc_int32_t>& run, std::string& result) const {
    if (run.empty()) return;
    for (auto marks = run.begin(); marks != run.end();) {
      const auto end = std::ranges::find(marks, run.end(), 0, combining_class);
      if (end - marks > 1) {
        std::stable_sort(marks, end, [](auto a, auto b) { return combining_class(a) < combining_class(b); });
      }
      marks = end == marks ? end + 1 : end;
    }
    run.resize(checked(utf8proc_normalize_utf32(run.data(), std::ssize(run), options_), run.size()));
    for (const utf8proc_int32_t code_point : run) append_utf8(result, code_point);
    run.clear();
  }

  utf8proc_option_t options_;
};

}  // namespace

Normalizer::Normalizer(const JsonField& setting) {
  for (const JsonField& stage : stages_of(setting, "normalizers")) stages_.push_back(read_stage(stage));
}

Normalizer::Stage Normalizer::read_stage(const JsonField& setting) {
  const std::string& type = stage_type(setting);
  if (type == "NFC" || type == "NFD" || type == "NFKC" || type == "NFKD") {
    allow_options(setting, {});
    return NormalForm(type.ends_with('C'), type.starts_with("NFK"));
  }
  if (type == "Prepend") {
    allow_options(setting, {"prepend"});
    const JsonField prepend = setting["prepend"];
    const std::string& prefix = prepend.string();
    if (prefix.size() > max_rewritten_size(0)) prepend.fail("too long");
    return [prefix](std::string_view text, size_t /*max_bytes*/) {
      return text.empty() ? std::string() : std::string(prefix).append(text);
    };
  }
  if (type == "Replace") {
    allow_options(setting, {"pattern", "content"});
    return [pattern = TextPattern::read(setting["pattern"]), content = setting["content"].string()](
               std::string_view text, size_t max_bytes) {
      return pattern.replace_all(text, content, max_bytes);
    };
  }
  refuse_name(setting["type"]);
}

std::string Normalizer::normalize(std::string_view text) const {
  std::string result(text);
  for (const Stage& stage : stages_) result = stage(result, max_rewritten_size(text.size()));
  return result;
}

}  // namespace infer_dist::text
