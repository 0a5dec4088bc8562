#pragma once

#include <string>

#include "core/base/file.h"
#include "text/tokenizer/tokenizer.h"

namespace infer_dist::text {

// Made by tests/fixtures/makers/make_tokenizer_fixtures.py.
inline std::string read_tokenizer_fixture(const std::string& name) {
  return read_file("tests/fixtures/tokenizers/" + name);
}

inline Tokenizer tiny_tokenizer(const std::string& family) {
  return Tokenizer(read_tokenizer_fixture(family + ".json"));
}

}  // namespace infer_dist::text
