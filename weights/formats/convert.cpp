#include "weights/formats/convert.h"

#include <fcntl.h>

#include <algorithm>
#include <atomic>

#include "core/base/error.h"
#include "core/base/file.h"
#include "core/base/format.h"
#include "core/base/progress.h"
#include "weights/formats/identity.h"
#include "weights/formats/model_file.h"
#include "weights/formats/output_folder.h"
#include "weights/formats/shard_file.h"
#include "weights/loader/parallel.h"

namespace infer_dist::weights {
namespace {

// Copies a checkpoint's tensors into shard files, and records each tile's checksum in `model` as it goes.
class ShardWriter {
 public:
  ShardWriter(const Checkpoint& source, ModelFile& model, int64_t total_bytes, const ConvertOptions& options)
      : source_(source),
        model_(model),
        total_bytes_(total_bytes),
        readers_(std::clamp(options.threads, 1, max_workers)),
        progress_("Converting", options.progress) {}

  void write_all(const std::filesystem::path& folder) {
    const int shards = model_.index.shards;
    std::vector<std::vector<ShardEntry>> entries(shards);
    for (const IndexedTensor& tensor : model_.index.tensors) {
      for (const TensorPart& part : tensor.parts) entries[part.shard].push_back({&tensor, part.rows});
    }
    for (int shard = 0; shard < shards; ++shard)
      write_shard(folder / shard_file_name(shard, shards), entries[shard]);
  }

 private:
  static constexpr int max_workers = 16;  // each has its own buffers, so this bounds the memory

  void write_shard(const std::filesystem::path& path, const std::vector<ShardEntry>& entries) {
    const std::vector<std::vector<int64_t>> offsets = create_shard_file(path, entries);
    std::vector<std::pair<size_t, Range>> bands;  // a task each: an entry's index, and some of its rows
    for (size_t i = 0; i < entries.size(); ++i) {
      const Range rows = entries[i].rows;
      const int64_t step = StripReader::band_rows(entries[i].tensor->info);
      for (int64_t row = rows.begin; row < rows.end; row += step) {
        bands.emplace_back(i, Range{row, std::min(row + step, rows.end)});
      }
    }
    const File file(path, File::Mode::update);
    run_tasks_in_parallel(std::ssize(bands), static_cast<int>(readers_.size()),
                          [&](int64_t task, int worker) {
                            const auto& [entry, rows] = bands[task];
                            write_band(file, entries[entry], offsets[entry], rows, readers_[worker]);
                          });
    file.sync();
  }

  void write_band(const File& file, const ShardEntry& entry, const std::vector<int64_t>& strip_offsets,
                  Range rows, StripReader& reader) {
    const auto write_strip = [&](int64_t strip, std::span<const std::byte> data) {
      const int64_t bytes = std::ssize(data);
      const int64_t offset = strip_offsets[strip] + (rows.begin - entry.rows.begin) * (bytes / rows.size());
      file.write_at(offset, data.data(), bytes);
      // Start the writeback now, so that the final sync has less to wait for. That sync reports any failure.
      constexpr int64_t worth_a_hint = 256 << 10;
      if (bytes >= worth_a_hint) {
        static_cast<void>(sync_file_range(file.descriptor(), offset, bytes, SYNC_FILE_RANGE_WRITE));
      }
      const int64_t done = written_ += bytes;
      progress_.update(done, total_bytes_,
                       fmt::format("{} of {}", format_bytes(done), format_bytes(total_bytes_)));
    };
    reader.read(source_, entry.tensor->info, rows,
                std::span(model_.checksums).subspan(entry.tensor->first_checksum), write_strip);
  }

  const Checkpoint& source_;
  ModelFile& model_;
  int64_t total_bytes_;
  std::vector<StripReader> readers_;  // one for each thread
  Progress progress_;
  std::atomic<int64_t> written_ = 0;
};

int choose_shards(int requested, int64_t bytes) {
  if (requested < 0 || requested > max_shards) {
    throw InputError("the number of shards must be from 1 to {}, not {}", max_shards, requested);
  }
  constexpr int64_t default_shard_bytes = int64_t{4} << 30;
  if (requested > 0) return requested;
  return static_cast<int>(std::clamp<int64_t>(ceil_div(bytes, default_shard_bytes), 1, max_shards));
}

// Checks for free disk space, so that a conversion fails at once instead of after minutes of writing. The
// check is skipped on a file system that reports no capacity, or zero.
void require_disk_space(const std::filesystem::path& folder, const std::filesystem::path& output,
                        int64_t bytes) {
  std::error_code error;
  const std::filesystem::space_info space = std::filesystem::space(folder, error);
  if (error || space.capacity == 0 || space.available >= static_cast<uintmax_t>(bytes)) return;
  throw Error("cannot write {}: it needs {}, and its disk has {} free", output.string(), format_bytes(bytes),
              format_bytes(static_cast<int64_t>(space.available)));
}

void report_left_out(const Checkpoint& source, std::FILE* stream) {
  const std::vector<std::string> names = source.unsupported_tensors();
  if (stream == nullptr || names.empty()) return;
  fmt::print(stream, "Leaving out {} tensor(s) of unsupported types, such as {}\n", names.size(),
             quote(names.front()));
}

}  // namespace

void convert_checkpoint(const Checkpoint& source, const std::filesystem::path& output,
                        const ConvertOptions& options) {
  const std::vector<TensorInfo> tensors = source.tensors();
  int64_t bytes = 0;
  for (const TensorInfo& tensor : tensors) bytes += tensor.bytes();
  if (bytes == 0) throw InputError("{} has no tensors to convert", source.description());
  ModelFile model{.index = plan_index(tensors, choose_shards(options.shards, bytes)),
                  .documents = source.documents()};
  model.checksums.resize(model.index.tiles());

  OutputFolder folder(output, source.path(), options.overwrite);
  require_disk_space(folder.staging(), output, bytes);
  report_left_out(source, options.progress);
  ShardWriter(source, model, bytes, options).write_all(folder.staging());
  model.index.identity = identity_from_checksums(source, model.checksums);
  write_model_file(folder.staging() / model_file_name, std::move(model));
  folder.publish();
}

}  // namespace infer_dist::weights
