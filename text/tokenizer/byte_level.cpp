#include "text/tokenizer/byte_level.h"

#include <array>
#include <cstdint>

#include "text/utf8.h"

namespace infer_dist::text {
namespace {

// Visible Latin-1 characters stand for themselves. The other 68 bytes map to U+0100 and up, in order.
struct ByteAlphabet {
  constexpr ByteAlphabet() {
    bytes.fill(-1);
    char32_t next = 0x100;
    for (int16_t byte = 0; byte < 0x100; ++byte) {
      const bool visible = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
      characters[byte] = visible ? byte : next++;
      bytes[characters[byte]] = byte;
    }
  }

  std::array<char32_t, 0x100> characters{};
  std::array<int16_t, 0x100 + 68> bytes{};
};

constexpr ByteAlphabet byte_alphabet;

}  // namespace

std::string to_byte_level(std::string_view bytes) {
  std::string spelling;
  for (const char byte : bytes)
    append_utf8(spelling, byte_alphabet.characters[static_cast<unsigned char>(byte)]);
  return spelling;
}

std::optional<std::string> from_byte_level(std::string_view spelling) {
  std::string bytes;
  for (; !spelling.empty(); spelling.remove_prefix(first_character_length(spelling))) {
    const char32_t code_point = first_code_point(spelling);
    if (code_point >= byte_alphabet.bytes.size() || byte_alphabet.bytes[code_point] < 0) return std::nullopt;
    bytes += static_cast<char>(byte_alphabet.bytes[code_point]);
  }
  return bytes;
}

}  // namespace infer_dist::text
