#pragma once

#include <array>
#include <string>
#include <string_view>

#include "frontend/io/input_codec.h"

namespace infer_dist::frontend {

// Turns the bytes of an input into UTF-8 JSON lines, by detecting which InputCodecs it needs and chaining
// them. The output does not depend on how the bytes are split into chunks.
class InputDecoder {
 public:
  // A decoder for text other than JSON, which leaves the layout of the lines as it is.
  static InputDecoder for_plain_text();

  // Appends the decoded text to `text`; it can be about 1,500 times as large as `bytes`. `ended` says that
  // these are the last bytes. Throws InputError as the codecs do.
  void decode(std::string_view bytes, bool ended, std::string& text);

 private:
  struct Layer {
    // Returns this layer's output, which stays valid until the next call.
    std::string_view decode(std::string_view bytes, bool ended);

    CodecDetection (*detect)(std::string_view beginning, bool ended);
    CodecDetection detection{.needs_more = true};
    std::string beginning;  // the first bytes, buffered until detection has decided
    std::string decoded;
  };

  // Outermost first: compression, then text encoding, then JSON layout.
  std::array<Layer, 3> layers_{{{detect_gzip}, {detect_wide_text}, {detect_json_values}}};
};

}  // namespace infer_dist::frontend
