#pragma once

#include <cstdint>
#include <vector>

#include "text/tokenizer/tokenizer_file.h"

namespace infer_dist::text {

// The "post_processor" of a tokenizer.json: the special tokens that go around a single text.
struct PostProcessor {
  explicit PostProcessor(const JsonField& setting);

  std::vector<int32_t> before;
  std::vector<int32_t> after;

 private:
  void read_template(const JsonField& setting);
};

}  // namespace infer_dist::text
