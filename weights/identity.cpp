#include "weights/identity.h"

#include <fmt/core.h>
#include <xxhash.h>

#include "weights/blocks.h"
#include "weights/tiles.h"

namespace infer_dist {
namespace {

// Jobs record identities and compare them when they resume, so what is hashed here must not change.
std::string hash_model(std::string_view method, const Checkpoint& checkpoint,
                       std::span<const uint64_t> checksums) {
  std::string text = fmt::format("{}\n", method);
  for (const auto& [name, contents] : checkpoint.documents()) {
    text += fmt::format("document {}:{} {}\n", name.size(), name, checksum_text(contents));
  }
  for (const TensorInfo& tensor : checkpoint.tensors()) {
    text += fmt::format("tensor {}:{} {} {}\n", tensor.name.size(), tensor.name, name_of(tensor.dtype),
                        describe_shape(tensor.shape));
  }
  text.append(reinterpret_cast<const char*>(checksums.data()), checksums.size_bytes());
  const XXH128_hash_t hash = XXH3_128bits(text.data(), text.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

std::vector<uint64_t> checksum_tiles(const WeightSource& source, std::span<const TensorInfo> tensors) {
  std::vector<uint64_t> checksums;
  StripReader reader;
  for (const TensorInfo& tensor : tensors) {
    const size_t first = checksums.size();
    checksums.resize(first + standard_tiles(tensor).tiles());
    const int64_t step = StripReader::band_rows(tensor);
    for (int64_t row = 0; row < tensor.rows(); row += step) {
      reader.read(source, tensor, {row, std::min(row + step, tensor.rows())},
                  std::span(checksums).subspan(first), nullptr);
    }
  }
  return checksums;
}

// The first, middle and last rows of every tensor. The last are where added tokens' embeddings are.
std::vector<uint64_t> checksum_samples(const WeightSource& source, std::span<const TensorInfo> tensors) {
  constexpr int64_t sample_bytes = 32 << 10;
  std::vector<std::byte> sample(sample_bytes);
  std::vector<uint64_t> checksums;
  for (const TensorInfo& tensor : tensors) {
    if (tensor.bytes() == 0) continue;
    const int64_t element = size_of(tensor.dtype);
    const int64_t columns = std::min(tensor.columns(), sample_bytes / element);
    const int64_t rows = std::min(tensor.rows(), sample_bytes / (columns * element));
    for (int64_t half = 0; half <= 2; ++half) {
      const int64_t first = (tensor.rows() - rows) * half / 2;
      source.read(tensor, {first, first + rows}, {0, columns}, sample.data());
      checksums.push_back(checksum_of(sample.data(), rows * columns * element));
    }
  }
  return checksums;
}

}  // namespace

std::string identity_from_checksums(const Checkpoint& checkpoint, std::span<const uint64_t> checksums) {
  return hash_model("tiles", checkpoint, checksums);
}

std::string identity_by_reading(const Checkpoint& checkpoint) {
  const std::vector<TensorInfo> tensors = checkpoint.tensors();
  int64_t bytes = 0;
  for (const TensorInfo& tensor : tensors) bytes += tensor.bytes();
  if (bytes > max_bytes_read_whole_for_identity) {
    return hash_model("samples", checkpoint, checksum_samples(checkpoint, tensors));
  }
  return identity_from_checksums(checkpoint, checksum_tiles(checkpoint, tensors));
}

}  // namespace infer_dist
