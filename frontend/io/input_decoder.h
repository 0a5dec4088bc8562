#pragma once

#include <array>
#include <string>
#include <string_view>

#include "frontend/io/input_codec.h"

namespace infer_dist {

// Turns the bytes of an input, in whichever forms it was saved, into lines of UTF-8. The text does not depend
// on how the bytes are cut into pieces.
class InputDecoder {
 public:
  // Appends to `text`, up to some 1,500 times as much as it is given. `ended`: no bytes follow these.
  // Throws as a InputCodec does.
  void decode(std::string_view bytes, bool ended, std::string& text);

 private:
  struct Layer {
    // Valid until the next call.
    std::string_view decode(std::string_view bytes, bool ended);

    CodecDetection (*detect)(std::string_view beginning, bool ended);
    CodecDetection detection{.needs_more = true};
    std::string beginning;  // held while the form is not known
    std::string decoded;
  };

  // From the outside in.
  std::array<Layer, 3> layers_{{{detect_gzip}, {detect_wide_text}, {detect_json_values}}};
};

}  // namespace infer_dist
