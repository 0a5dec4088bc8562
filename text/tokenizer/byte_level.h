#pragma once

#include <optional>
#include <string>
#include <string_view>

// The alphabet of byte-level BPE, as in GPT-2, which writes each byte as one visible character: a space is
// "Ġ".

namespace infer_dist::text {

std::string to_byte_level(std::string_view bytes);
// Returns nullopt if `spelling` has a character outside the alphabet.
std::optional<std::string> from_byte_level(std::string_view spelling);

}  // namespace infer_dist::text
