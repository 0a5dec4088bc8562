#include "weights/hub/hub_hash.h"

#include <openssl/evp.h>

#include <algorithm>
#include <array>
#include <memory>
#include <span>
#include <vector>

#include "core/base/error.h"

namespace infer_dist::weights {
namespace {

// Hashes `prefix` followed by the file's contents.
std::string hex_digest(const EVP_MD* algorithm, std::string_view prefix, const File& file) {
  const auto check = [&](bool worked) {
    if (!worked) throw Error("OpenSSL cannot hash {}", file.path().string());
  };
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  check(context && EVP_DigestInit_ex(context.get(), algorithm, nullptr) == 1);
  check(EVP_DigestUpdate(context.get(), prefix.data(), prefix.size()) == 1);
  std::vector<char> block(1 << 20);
  const int64_t size = file.size();
  for (int64_t offset = 0; offset < size; offset += std::ssize(block)) {
    const int64_t bytes = std::min<int64_t>(std::ssize(block), size - offset);
    file.read_at(offset, block.data(), bytes);
    check(EVP_DigestUpdate(context.get(), block.data(), bytes) == 1);
  }
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned length = 0;
  check(EVP_DigestFinal_ex(context.get(), digest.data(), &length) == 1);
  std::string hex;
  for (const unsigned char byte : std::span(digest).first(length)) hex += fmt::format("{:02x}", byte);
  return hex;
}

}  // namespace

bool matches_etag(const File& file, std::string_view etag) {
  constexpr size_t sha256_digits = 64;
  constexpr size_t sha1_digits = 40;
  if (etag.size() == sha256_digits) return hex_digest(EVP_sha256(), "", file) == etag;
  if (etag.size() != sha1_digits) return true;
  return hex_digest(EVP_sha1(), fmt::format("blob {}", file.size()) + '\0', file) == etag;
}

}  // namespace infer_dist::weights
