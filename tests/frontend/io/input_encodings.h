#pragma once

#define ZLIB_CONST
#include <zlib.h>

#include <string>
#include <string_view>

#include "core/base/error.h"
#include "frontend/io/input_decoder.h"

namespace infer_dist::frontend {

// Compresses `text` into a gzip file with one member.
inline std::string gzipped(std::string_view text) {
  z_stream stream{};
  if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, MAX_WBITS + 16, 8, Z_DEFAULT_STRATEGY) != Z_OK)
    throw Error("cannot start zlib");
  std::string bytes(deflateBound(&stream, text.size()), '\0');
  stream.next_in = reinterpret_cast<const Bytef*>(text.data());
  stream.avail_in = text.size();
  stream.next_out = reinterpret_cast<Bytef*>(bytes.data());
  stream.avail_out = bytes.size();
  const int status = deflate(&stream, Z_FINISH);
  deflateEnd(&stream);
  if (status != Z_STREAM_END) throw Error("cannot compress");
  return bytes.substr(0, stream.total_out);
}

inline std::string utf16_bytes(std::u16string_view text, bool big_endian) {
  std::string bytes;
  for (const char16_t unit : text) {
    bytes += static_cast<char>(big_endian ? unit >> 8 : unit);
    bytes += static_cast<char>(big_endian ? unit : unit >> 8);
  }
  return bytes;
}

inline std::string decode_in_pieces(std::string_view bytes, size_t piece_bytes) {
  InputDecoder decoder;
  std::string text;
  for (size_t at = 0; at < bytes.size(); at += piece_bytes)
    decoder.decode(bytes.substr(at, piece_bytes), false, text);
  decoder.decode({}, true, text);
  return text;
}

}  // namespace infer_dist::frontend
