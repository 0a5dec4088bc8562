#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace infer_dist {

// Parts of a text in which added tokens may be left as ordinary text, such as the users' words in a prompt.
struct UntrustedRanges {
  struct Range {
    size_t begin;
    size_t end;
  };
  std::vector<Range> ranges;  // of bytes; in order, and without overlaps
  // Decides for each added token that overlaps a range, which is given by its index.
  std::function<bool(size_t range, std::string_view token, bool special)> stays_text;
};

// A Hugging Face `tokenizer.json` with a BPE model. It gives the answers of the `tokenizers` library.
// Several threads may use one object at once.
class Tokenizer {
 public:
  // Takes the contents of the file, and of tokenizer_config.json if there is one. Damage, or a component that
  // is not supported, is an InputError naming it.
  explicit Tokenizer(std::string_view tokenizer_json, std::string_view config_json = {});
  Tokenizer(Tokenizer&& other) noexcept;
  Tokenizer& operator=(Tokenizer&& other) noexcept;
  ~Tokenizer();

  // Text that is not valid UTF-8 is an InputError. Nothing is ever truncated or padded.
  std::vector<int32_t> encode(std::string_view text, bool add_special_tokens,
                              const UntrustedRanges& untrusted = {}) const;
  // The tokens that `add_special_tokens` puts before and after a text, such as BOS.
  std::span<const int32_t> added_before() const;
  std::span<const int32_t> added_after() const;
  // Always valid UTF-8. Ids that the tokenizer lacks are skipped.
  std::string decode(std::span<const int32_t> tokens, bool skip_special_tokens) const;

  // By the token's spelling in the file, such as "<|im_end|>".
  std::optional<int32_t> find_token(std::string_view spelling) const;
  // The bytes that a token stands for in the middle of a text, which need not be valid UTF-8. Empty for
  // an id that the tokenizer lacks.
  std::string token_bytes(int32_t token) const;
  bool is_special(int32_t token) const;
  // One more than the highest id, added tokens included.
  int32_t size() const;
  // About settings in tokenizer_config.json that are not followed.
  const std::vector<std::string>& warnings() const;

 private:
  friend class IncrementalDecoder;

  struct Parts;
  std::unique_ptr<const Parts> parts_;
};

}  // namespace infer_dist
