#pragma once

#include <memory>
#include <string>
#include <string_view>

// The codecs that turn an input file into UTF-8 JSON lines: gzip, UTF-16/32, and JSON arrays. InputDecoder
// detects and chains them.

namespace infer_dist::frontend {

// Decodes one layer of an input, chunk by chunk and in bounded memory. Corrupt data throws an InputError
// whose message is meant to follow the file's name: "is cut short: ...".
class InputCodec {
 public:
  InputCodec() = default;
  InputCodec(const InputCodec&) = delete;
  InputCodec& operator=(const InputCodec&) = delete;
  virtual ~InputCodec() = default;

  // Appends to `decoded` all that can be decoded so far, and buffers the rest.
  virtual void decode(std::string_view bytes, std::string& decoded) = 0;
  // Called at the end of the input. Throws if the input is truncated.
  virtual void finish() const = 0;
};

// The result of looking at an input's first bytes. The `ended` argument of the detect functions says that no
// more bytes will follow.
struct CodecDetection {
  bool needs_more = false;            // undecided so far; never true once the input has ended
  std::unique_ptr<InputCodec> codec;  // null if the input does not need this codec
};

// gzip with any number of members. The comment on Decompressor says why libarchive does not read it.
CodecDetection detect_gzip(std::string_view beginning, bool ended);
// UTF-16 or UTF-32, which is converted to UTF-8.
CodecDetection detect_wide_text(std::string_view beginning, bool ended);
// A JSON array, or indented objects one after another, as jq writes them. Each element becomes a line.
CodecDetection detect_json_values(std::string_view beginning, bool ended);

}  // namespace infer_dist::frontend
