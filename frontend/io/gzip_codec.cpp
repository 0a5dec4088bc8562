#define ZLIB_CONST
#include <zlib.h>

#include <array>
#include <new>

#include "core/base/error.h"
#include "frontend/io/input_codec.h"

namespace infer_dist::frontend {
namespace {

class GzipCodec final : public InputCodec {
 public:
  GzipCodec() {
    constexpr int gzip_wrapper = 16;
    if (const int status = inflateInit2(&stream_, MAX_WBITS + gzip_wrapper); status != Z_OK)
      throw Error("cannot start zlib: {}", zError(status));
  }
  ~GzipCodec() override { inflateEnd(&stream_); }

  void decode(std::string_view bytes, std::string& decoded) override {
    stream_.next_in = reinterpret_cast<const Bytef*>(bytes.data());
    stream_.avail_in = bytes.size();
    std::array<char, 1 << 14> block;
    // If the output block came back full, zlib may hold more output even though all input is consumed.
    while (stream_.avail_in > 0 || (in_member_ && stream_.avail_out == 0)) {
      stream_.next_out = reinterpret_cast<Bytef*>(block.data());
      stream_.avail_out = block.size();
      const int status = inflate(&stream_, Z_NO_FLUSH);
      if (status == Z_MEM_ERROR) throw std::bad_alloc();
      if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR)
        throw InputError("is a damaged gzip file: {}", stream_.msg != nullptr ? stream_.msg : zError(status));
      decoded.append(block.data(), block.size() - stream_.avail_out);
      in_member_ = status != Z_STREAM_END;
      if (!in_member_ && inflateReset(&stream_) != Z_OK) throw Error("cannot restart zlib");
    }
  }

  void finish() const override {
    if (in_member_) throw InputError("is cut short: it ends inside its gzip data");
  }

 private:
  z_stream stream_{};
  bool in_member_ = false;
};

}  // namespace

CodecDetection detect_gzip(std::string_view beginning, bool ended) {
  if (beginning.empty()) return {.needs_more = !ended};
  // The first byte of gzip's magic number. No JSON text begins with it, and zlib checks the second byte.
  if (beginning.front() != '\x1f') return {};
  return {.codec = std::make_unique<GzipCodec>()};
}

}  // namespace infer_dist::frontend
