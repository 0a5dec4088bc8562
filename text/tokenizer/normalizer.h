#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/tokenizer_file.h"

namespace infer_dist::text {

// The "normalizer" of a tokenizer.json: rewrites a text before it is split.
class Normalizer {
 public:
  explicit Normalizer(const JsonField& setting);

  std::string normalize(std::string_view text) const;

 private:
  using Stage = std::function<std::string(std::string_view text, size_t max_bytes)>;
  static Stage read_stage(const JsonField& setting);

  std::vector<Stage> stages_;
};

}  // namespace infer_dist::text
