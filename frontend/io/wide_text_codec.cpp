#include <iconv.h>

#include <cerrno>
#include <cstdint>

#include "core/base/error.h"
#include "frontend/io/input_codec.h"

namespace infer_dist::frontend {
namespace {

class WideTextCodec final : public InputCodec {
 public:
  explicit WideTextCodec(const char* encoding)
      : encoding_(encoding), converter_(iconv_open("UTF-8", encoding)) {
    if (reinterpret_cast<intptr_t>(converter_) == -1)
      throw InputError("is {}, which this system's iconv cannot read", encoding);
  }
  ~WideTextCodec() override { iconv_close(converter_); }

  void decode(std::string_view bytes, std::string& decoded) override {
    pending_ += bytes;
    char* source = pending_.data();
    size_t unread = pending_.size();
    size_t room = 2 * unread;  // two bytes of UTF-16 become at most three of UTF-8
    decoded.resize(decoded.size() + room);
    char* destination = decoded.data() + decoded.size() - room;
    // EINVAL only means that the chunk ends in the middle of a character.
    const bool damaged =
        iconv(converter_, &source, &unread, &destination, &room) == SIZE_MAX && errno != EINVAL;
    decoded.resize(decoded.size() - room);
    converted_ += pending_.size() - unread;
    pending_.erase(0, pending_.size() - unread);
    if (damaged) throw InputError("is damaged: it is {} but for byte {}", encoding_, converted_ + 1);
  }

  void finish() const override {
    if (!pending_.empty()) throw InputError("is cut short: it ends inside a character of {}", encoding_);
  }

 private:
  const char* encoding_;
  iconv_t converter_;
  std::string pending_;
  size_t converted_ = 0;
};

// Detects the encoding by its byte order mark or, for UTF-16 without one, by the zero byte beside the first
// character of the JSON. Returns null for UTF-8.
const char* wide_encoding(std::string_view beginning) {
  const auto opens_json = [](char byte) {
    return std::string_view("{[ \t\r\n").find(byte) != std::string_view::npos;
  };
  if (beginning.starts_with({"\xff\xfe\0\0", 4})) return "UTF-32LE";
  if (beginning.starts_with({"\0\0\xfe\xff", 4})) return "UTF-32BE";
  if (beginning.size() < 2) return nullptr;
  if (beginning.starts_with("\xff\xfe") || (opens_json(beginning[0]) && beginning[1] == 0)) return "UTF-16LE";
  if (beginning.starts_with("\xfe\xff") || (beginning[0] == 0 && opens_json(beginning[1]))) return "UTF-16BE";
  return nullptr;
}

}  // namespace

CodecDetection detect_wide_text(std::string_view beginning, bool ended) {
  if (beginning.size() < 4 && !ended) return {.needs_more = true};
  const char* encoding = wide_encoding(beginning);
  if (encoding == nullptr) return {};
  return {.codec = std::make_unique<WideTextCodec>(encoding)};
}

}  // namespace infer_dist::frontend
