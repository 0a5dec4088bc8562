#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "core/base/file.h"
#include "frontend/io/byte_stream.h"
#include "frontend/io/input_decoder.h"

namespace infer_dist::frontend {

// Reads a regular file as text: decompressed, and converted from UTF-16 or UTF-32 to UTF-8.
class TextFile {
 public:
  // `name` appears in error messages.
  TextFile(const std::filesystem::path& path, const std::string& name);

  // Returns the next text, which stays valid until the next call, or an empty view at the end. Throws
  // InputError if the file is damaged.
  std::string_view read();

 private:
  std::string name_;
  File file_;
  ByteStream bytes_;
  InputDecoder decoder_ = InputDecoder::for_plain_text();
  std::string text_;
  bool ended_ = false;
};

}  // namespace infer_dist::frontend
