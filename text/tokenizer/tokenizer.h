#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// The tokenizer's public interface. docs/tokenizer.md lists the supported components.

namespace infer_dist::text {

// Parts of a text in which added tokens may be treated as plain text, such as users' messages in a chat
// prompt.
struct UntrustedRanges {
  struct Range {
    size_t begin;
    size_t end;
  };
  std::vector<Range> ranges;  // byte ranges, sorted and without overlaps
  // Called for each added token that overlaps a range, with that range's index. True leaves the token as
  // text.
  std::function<bool(size_t range, std::string_view token, bool special)> stays_text;
};

// A BPE tokenizer, read from a Hugging Face tokenizer.json. It gives the same results as the `tokenizers`
// library. Thread-safe.
class Tokenizer {
 public:
  // Takes the contents of tokenizer.json, and of tokenizer_config.json if there is one. Throws an InputError
  // that names any malformed or unsupported component.
  explicit Tokenizer(std::string_view tokenizer_json, std::string_view config_json = {});
  Tokenizer(Tokenizer&& other) noexcept;
  Tokenizer& operator=(Tokenizer&& other) noexcept;
  ~Tokenizer();

  // Throws InputError for invalid UTF-8. It never truncates or pads.
  std::vector<int32_t> encode(std::string_view text, bool add_special_tokens,
                              const UntrustedRanges& untrusted = {}) const;
  // The tokens that `add_special_tokens` puts before and after a text, such as BOS.
  std::span<const int32_t> added_before() const;
  std::span<const int32_t> added_after() const;
  // Always returns valid UTF-8. Ids that the tokenizer lacks are skipped.
  std::string decode(std::span<const int32_t> tokens, bool skip_special_tokens) const;

  // Looks a token up by its string in tokenizer.json, such as "<|im_end|>".
  std::optional<int32_t> find_token(std::string_view spelling) const;
  // The bytes that a token stands for in the middle of a text, which need not be valid UTF-8. Empty for
  // an id that the tokenizer lacks.
  std::string token_bytes(int32_t token) const;
  bool is_special(int32_t token) const;
  // One more than the highest id, added tokens included.
  int32_t size() const;
  // Warnings about settings in tokenizer_config.json that are ignored.
  const std::vector<std::string>& warnings() const;

 private:
  friend class IncrementalDecoder;

  struct Parts;
  std::unique_ptr<const Parts> parts_;
};

}  // namespace infer_dist::text
