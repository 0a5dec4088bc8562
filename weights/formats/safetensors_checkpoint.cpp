#include "weights/formats/safetensors_checkpoint.h"

#include <sys/stat.h>

#include <algorithm>
#include <set>

#include "core/base/error.h"
#include "core/base/file.h"
#include "core/base/format.h"
#include "weights/formats/identity.h"
#include "weights/formats/safetensors.h"
#include "weights/formats/tiles.h"
#include "weights/loader/blocks.h"

namespace infer_dist::weights {
namespace {

class SafetensorsCheckpoint final : public Checkpoint {
 public:
  explicit SafetensorsCheckpoint(const std::filesystem::path& folder)
      : Checkpoint(folder, read_documents(folder)) {
    if (is_present(folder / safetensors_file_name)) {
      for (const auto& [name, entry] : read_safetensors_header(folder / safetensors_file_name)) {
        add(name, std::string(safetensors_file_name), entry);
      }
      return;
    }
    for (const auto& [file, names] : read_safetensors_index(folder / safetensors_index_name)) {
      add_listed(file, names);
    }
  }

  std::string identity() const override { return identity_by_reading(*this); }
  std::string identity_in_record_v2() const override { return folder_identity_in_record_v2(*this); }

  // Hashes each file's inode number, size and change time. The device number is left out, because it differs
  // between the clients of a network file system.
  std::string fingerprint() const override {
    std::set<std::string> files;
    for (const auto& [tensor, location] : locations_) files.insert(location.file);
    std::string text = identity_from_checksums(*this, {});
    for (const std::string& file : files) {
      struct stat status{};
      if (stat((path() / file).c_str(), &status) != 0)
        throw InputError("cannot open {}: {}", (path() / file).string(),
                         std::generic_category().message(errno));
      text += fmt::format(" {} {} {}.{}", status.st_ino, status.st_size, status.st_ctim.tv_sec,
                          status.st_ctim.tv_nsec);
    }
    return checksum_text(text);
  }

 private:
  struct Location {
    std::string file;
    int64_t offset = 0;
  };

  void add(const std::string& name, const std::string& file, const SafetensorsEntry& entry) {
    if (!entry.dtype) {
      add_unsupported_tensor(name, entry.type);
      return;
    }
    add_tensor({name, *entry.dtype, entry.shape});
    locations_.emplace(name, Location{file, entry.bytes.begin});
  }

  void add_listed(const std::string& file, const std::vector<std::string>& names) {
    const std::filesystem::path file_path = path() / file;
    if (!is_present(file_path)) {
      throw InputError("{}, which holds tensor {}, is missing", file_path.string(), quote(names.front()));
    }
    const auto entries = read_safetensors_header(file_path);
    for (const std::string& name : names) {
      const auto found = entries.find(name);
      if (found == entries.end()) {
        throw InputError("{} lacks tensor {}, which the index places there", file_path.string(), quote(name));
      }
      add(name, file, found->second);
    }
  }

  void read_block(const TensorInfo& tensor, Range rows, Range columns,
                  std::byte* destination) const override {
    const Location& location = locations_.at(tensor.name);
    // Opened anew for each block, so that a model with many files cannot exhaust the file descriptors.
    const File file(path() / location.file, File::Mode::read);
    const int64_t element = size_of(tensor.dtype);
    const int64_t stride = tensor.columns() * element;
    const int64_t wanted = columns.size() * element;
    const int64_t start = location.offset + rows.begin * stride + columns.begin * element;
    if (wanted == stride) {
      file.read_at(start, destination, rows.size() * stride);
      return;
    }

    // Only some columns are wanted. If the gap between rows is under a page, skipping it saves no disk
    // traffic and costs a system call per row, so many rows are read at once.
    constexpr int64_t page_bytes = 4096;
    constexpr int64_t run_bytes = 1 << 20;
    const int64_t run_rows = stride - wanted < page_bytes ? std::max<int64_t>(run_bytes / stride, 1) : 1;
    ScratchBytes scratch;
    for (int64_t row = 0; row < rows.size(); row += run_rows) {
      const int64_t count = std::min(run_rows, rows.size() - row);
      const int64_t bytes = (count - 1) * stride + wanted;
      std::byte* target = destination + row * wanted;
      std::byte* run = count == 1 ? target : scratch.at_least(bytes);
      file.read_at(start + row * stride, run, bytes);
      if (run != target) copy_rows(run, stride, target, wanted, count, wanted);
    }
  }

  std::map<std::string, Location> locations_;  // by tensor
};

}  // namespace

std::unique_ptr<Checkpoint> open_safetensors_checkpoint(const std::filesystem::path& folder) {
  return std::make_unique<SafetensorsCheckpoint>(folder);
}

}  // namespace infer_dist::weights
