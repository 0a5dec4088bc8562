#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/post_processor.h"
#include "text/tokenizer/tokenizer_file.h"

namespace infer_dist {

// What a tokenizer_config.json changes in the tokenizer.json beside it: that on which AutoTokenizer of
// transformers 4 and 5 agree. Where they differ, one of them goes by tokenizer.json, and so do we.
class TokenizerConfig {
 public:
  // Takes the file's contents, which are empty when there is none.
  explicit TokenizerConfig(std::string_view text);

  // The entries of "added_tokens_decoder", by rising id.
  std::vector<TokenizerSetting> added_tokens() const;
  // Those of "bos_token" and the like, each a string or an entry. They are added tokens even if no list has
  // them.
  std::vector<TokenizerSetting> named_tokens() const;
  // Special tokens in a text are only text.
  bool splits_special_tokens() const { return root()["split_special_tokens"].flag(false); }

  // Changes the file's stages as "add_prefix_space" asks.
  void apply_prefix_space(TokenizerFile& file) const;
  // One for each setting that transformers 4 follows, and that we and transformers 5 do not.
  std::vector<std::string> warnings(const PostProcessor& post_processor) const;

 private:
  TokenizerSetting root() const { return {settings_.get(), "tokenizer_config.json", ""}; }
  // With or without "Fast" at its end.
  bool has_class(std::string_view name) const;

  std::shared_ptr<nlohmann::json> settings_;
};

}  // namespace infer_dist
