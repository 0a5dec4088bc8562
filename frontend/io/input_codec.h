#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace infer_dist {

// Undoes one of the forms in which requests are saved, piece by piece and in bounded memory. Damage is an
// InputError whose message follows the file's name: "is cut short: ...".
class InputCodec {
 public:
  InputCodec() = default;
  InputCodec(const InputCodec&) = delete;
  InputCodec& operator=(const InputCodec&) = delete;
  virtual ~InputCodec() = default;

  // Appends what `bytes` complete to `decoded`.
  virtual void decode(std::string_view bytes, std::string& decoded) = 0;
  // Throws unless the input may end here.
  virtual void finish() const = 0;
};

// What the beginning of an input says about one form.
struct CodecDetection {
  bool needs_more = false;            // never once the input has `ended`
  std::unique_ptr<InputCodec> codec;  // null when it does not have that form
};

// Any number of members. Decompressor, which reads the other compressions, says why gzip is here.
CodecDetection detect_gzip(std::string_view beginning, bool ended);
// UTF-16 or UTF-32, which becomes UTF-8.
CodecDetection detect_wide_text(std::string_view beginning, bool ended);
// A JSON array, or indented objects one after another, as jq writes them. Each element becomes a line.
CodecDetection detect_json_values(std::string_view beginning, bool ended);

}  // namespace infer_dist
