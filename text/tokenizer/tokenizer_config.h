#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/post_processor.h"
#include "text/tokenizer/tokenizer_file.h"

namespace infer_dist::text {

// The changes that tokenizer_config.json makes to tokenizer.json. We apply a change if the AutoTokenizers of
// transformers 4 and 5 both do. A setting that only one of the two applies is ignored, so tokenizer.json
// decides.
class TokenizerConfig {
 public:
  // Takes the file's contents, or "" if there is no such file.
  explicit TokenizerConfig(std::string_view text);

  // The entries of "added_tokens_decoder", by rising id.
  std::vector<JsonField> added_tokens() const;
  // The values of "bos_token" and the like, each a string or an object. They become added tokens even if no
  // list has them.
  std::vector<JsonField> named_tokens() const;
  // If true, special tokens in a text are tokenised as plain text.
  bool splits_special_tokens() const { return root()["split_special_tokens"].boolean_or(false); }

  // Changes the file's stages as "add_prefix_space" asks.
  void apply_prefix_space(TokenizerFile& file) const;
  // A warning for each setting that transformers 4 applies, but that we and transformers 5 ignore.
  std::vector<std::string> warnings(const PostProcessor& post_processor) const;

 private:
  JsonField root() const { return {settings_.get(), "tokenizer_config.json"}; }
  // Whether "tokenizer_class" is `name`, with or without the suffix "Fast".
  bool has_class(std::string_view name) const;

  std::shared_ptr<nlohmann::json> settings_;
};

}  // namespace infer_dist::text
