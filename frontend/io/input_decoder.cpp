#include "frontend/io/input_decoder.h"

namespace infer_dist {

void InputDecoder::decode(std::string_view bytes, bool ended, std::string& text) {
  for (Layer& layer : layers_) bytes = layer.peel(bytes, ended);
  text += bytes;
}

std::string_view InputDecoder::Layer::peel(std::string_view bytes, bool ended) {
  if (form.needs_more) {
    bytes = beginning += bytes;
    form = guess_form(beginning, ended);
    if (form.needs_more) return {};
  }
  if (!form.decoder) return bytes;
  decoded.clear();
  form.decoder->decode(bytes, decoded);
  if (ended) form.decoder->finish();
  return decoded;
}

}  // namespace infer_dist
