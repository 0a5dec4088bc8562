#include "weights/formats/identity.h"

#include <fmt/core.h>
#include <xxhash.h>

#include <thread>

#include "weights/formats/tiles.h"
#include "weights/loader/blocks.h"
#include "weights/loader/parallel.h"

namespace infer_dist::weights {
namespace {

// Jobs record identities and compare them when they resume, so what is hashed here must not change.
std::string hash_model(std::string_view method, const Documents& documents,
                       std::span<const TensorInfo> tensors, std::span<const uint64_t> checksums) {
  std::string text = fmt::format("{}\n", method);
  for (const auto& [name, contents] : documents) {
    text += fmt::format("document {}:{} {}\n", name.size(), name, checksum_text(contents));
  }
  for (const TensorInfo& tensor : tensors) {
    text += fmt::format("tensor {}:{} {} {}\n", tensor.name.size(), tensor.name, name_of(tensor.dtype),
                        describe_shape(tensor.shape));
  }
  text.append(reinterpret_cast<const char*>(checksums.data()), checksums.size_bytes());
  const XXH128_hash_t hash = XXH3_128bits(text.data(), text.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

std::vector<uint64_t> checksum_tiles(const WeightSource& source, std::span<const TensorInfo> tensors) {
  struct Band {
    const TensorInfo* tensor;
    Range rows;
    int64_t first_tile;  // the index of the tensor's first tile among all checksums
  };
  std::vector<Band> bands;
  int64_t tiles = 0;
  for (const TensorInfo& tensor : tensors) {
    const int64_t step = StripReader::band_rows(tensor);
    for (int64_t row = 0; row < tensor.rows(); row += step)
      bands.push_back({&tensor, {row, std::min(row + step, tensor.rows())}, tiles});
    tiles += standard_tiles(tensor).tiles();
  }
  // Hashing runs while the weights load, so it takes at most half of the cores and leaves the rest to the
  // loader.
  std::vector<StripReader> readers(std::clamp(std::thread::hardware_concurrency() / 2, 1U, 8U));
  std::vector<uint64_t> checksums(tiles);
  run_tasks_in_parallel(std::ssize(bands), static_cast<int>(readers.size()), [&](int64_t task, int worker) {
    const Band& band = bands[task];
    readers[worker].read(source, *band.tensor, band.rows, std::span(checksums).subspan(band.first_tile),
                         nullptr);
  });
  return checksums;
}

// Checksums the first, middle and last rows of every tensor. The last rows matter because added tokens'
// embeddings are there.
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
  return hash_model("tiles", checkpoint.documents(), checkpoint.tensors(), checksums);
}

std::string identity_by_reading(const Checkpoint& checkpoint) {
  return identity_from_checksums(checkpoint, checksum_tiles(checkpoint, checkpoint.tensors()));
}

std::string folder_identity_in_record_v2(const Checkpoint& checkpoint) {
  constexpr std::string_view hashed_documents[] = {
      "chat_template.jinja",     "chat_template.json", "config.json",          "generation_config.json",
      "special_tokens_map.json", "tokenizer.json",     "tokenizer_config.json"};
  constexpr int64_t most_bytes_read_whole = int64_t{512} << 20;
  Documents documents = checkpoint.documents();
  std::erase_if(documents,
                [&](const auto& entry) { return std::ranges::count(hashed_documents, entry.first) == 0; });
  const std::vector<TensorInfo> tensors = checkpoint.tensors();
  int64_t bytes = 0;
  for (const TensorInfo& tensor : tensors) bytes += tensor.bytes();
  if (bytes > most_bytes_read_whole)
    return hash_model("samples", documents, tensors, checksum_samples(checkpoint, tensors));
  return hash_model("tiles", documents, tensors, checksum_tiles(checkpoint, tensors));
}

}  // namespace infer_dist::weights
