#include "frontend/io/input_decoder.h"

namespace infer_dist::frontend {

InputDecoder InputDecoder::for_plain_text() {
  InputDecoder decoder;
  decoder.layers_.back().detection = {};
  return decoder;
}

void InputDecoder::decode(std::string_view bytes, bool ended, std::string& text) {
  for (Layer& layer : layers_) bytes = layer.decode(bytes, ended);
  text += bytes;
}

std::string_view InputDecoder::Layer::decode(std::string_view bytes, bool ended) {
  if (detection.needs_more) {
    bytes = beginning += bytes;
    detection = detect(beginning, ended);
    if (detection.needs_more) return {};
  }
  if (!detection.codec) return bytes;
  decoded.clear();
  detection.codec->decode(bytes, decoded);
  if (ended) detection.codec->finish();
  return decoded;
}

}  // namespace infer_dist::frontend
