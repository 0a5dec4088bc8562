#include "frontend/io/compression.h"

#include <archive.h>
#include <archive_entry.h>

#include <algorithm>
#include <cctype>
#include <new>
#include <utility>

#include "core/base/error.h"

namespace infer_dist::frontend {
namespace {

using ArchiveHandle = std::unique_ptr<archive, int (*)(archive*)>;

struct Compression {
  std::string_view ending;
  int (*add_filter)(archive*);
  const char* options;
};

constexpr Compression compressions[] = {
    // No timestamp in the gzip header, so that the same results always give the same file.
    {".gz", archive_write_add_filter_gzip, "gzip:!timestamp"},
    {".zst", archive_write_add_filter_zstd, ""},
    {".zstd", archive_write_add_filter_zstd, ""},
    // The default level is several times slower, and the job holds its GPUs while it compresses.
    {".xz", archive_write_add_filter_xz, "xz:compression-level=1"},
    {".bz2", archive_write_add_filter_bzip2, ""},
};

const char* archive_reason(archive* handle) {
  const char* reason = archive_error_string(handle);
  return reason != nullptr ? reason : "libarchive gives no reason";
}

ArchiveHandle own_archive(archive* handle, int (*release)(archive*)) {
  if (handle == nullptr) throw std::bad_alloc();
  return {handle, release};
}

std::filesystem::path lower_case_name(const std::filesystem::path& path) {
  std::string name = path.filename();
  for (char& letter : name) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return name;
}

const Compression* compression_of(const std::filesystem::path& name) {
  const std::string ending = lower_case_name(name).extension();
  const Compression* found = std::ranges::find(compressions, ending, &Compression::ending);
  return found == std::end(compressions) ? nullptr : found;
}

ArchiveHandle new_archive_writer(const std::filesystem::path& name) {
  ArchiveHandle writer = own_archive(archive_write_new(), archive_write_free);
  const Compression* compression = compression_of(name);
  // ARCHIVE_WARN counts as a failure: it means that libarchive would run an external program to compress.
  if (compression != nullptr &&
      (compression->add_filter(writer.get()) != ARCHIVE_OK ||
       archive_write_set_options(writer.get(), compression->options) != ARCHIVE_OK)) {
    throw InputError("cannot write {}: this system's libarchive was built without {}", name.string(),
                     compression->ending);
  }
  return writer;
}

}  // namespace

Decompressor::Decompressor(Source source, std::string name)
    : source_(std::move(source)), name_(std::move(name)), archive_(nullptr, archive_read_free) {}

int Decompressor::open() {
  archive_ = own_archive(archive_read_new(), archive_read_free);
  for (const auto support : {archive_read_support_filter_zstd, archive_read_support_filter_xz,
                             archive_read_support_filter_bzip2}) {
    // For a compression that it was built without, libarchive returns ARCHIVE_WARN and then falls back to
    // running an external program. To avoid that, try each filter on a throwaway handle first.
    if (support(own_archive(archive_read_new(), archive_read_free).get()) != ARCHIVE_OK) continue;
    if (support(archive_.get()) != ARCHIVE_OK) return ARCHIVE_FATAL;
  }
  const auto supply = [](archive*, void* owner, const void** block) -> la_ssize_t {
    auto& self = *static_cast<Decompressor*>(owner);
    try {
      const std::string_view bytes = self.take_from_source();
      *block = bytes.data();
      return std::ssize(bytes);
    } catch (...) {
      self.source_failure_ = std::current_exception();
      return ARCHIVE_FATAL;
    }
  };
  if (archive_read_support_format_raw(archive_.get()) != ARCHIVE_OK ||
      archive_read_support_format_empty(archive_.get()) != ARCHIVE_OK ||
      archive_read_open(archive_.get(), this, nullptr, supply, nullptr) != ARCHIVE_OK)
    return ARCHIVE_FATAL;
  archive_entry* entry = nullptr;
  return archive_read_next_header(archive_.get(), &entry);
}

std::string_view Decompressor::take_from_source() {
  const std::string_view bytes = source_ended_ ? std::string_view() : source_();
  source_bytes_ += std::ssize(bytes);
  source_ended_ = bytes.empty();
  return bytes;
}

std::string_view Decompressor::read() {
  if (ended_) return {};
  const void* block = nullptr;
  size_t size = 0;
  la_int64_t offset = 0;
  int status = archive_ ? ARCHIVE_OK : open();
  if (status == ARCHIVE_OK) status = archive_read_data_block(archive_.get(), &block, &size, &offset);
  if (source_failure_) std::rethrow_exception(source_failure_);
  if (status == ARCHIVE_OK) return {static_cast<const char*>(block), size};
  if (status != ARCHIVE_EOF)
    throw InputError("{} is cut short or damaged: {}", name_, archive_reason(archive_.get()));
  // libarchive silently ignores garbage after bzip2 data, so check that it has consumed the whole source.
  take_from_source();
  if (archive_filter_bytes(archive_.get(), -1) != source_bytes_)
    throw InputError("{} is cut short or damaged: other bytes follow its compressed data", name_);
  ended_ = true;
  return {};
}

void Compressor::check_support(const std::filesystem::path& name) { new_archive_writer(name); }

std::filesystem::path Compressor::inner_name(const std::filesystem::path& name) {
  return compression_of(name) != nullptr ? lower_case_name(name).stem() : lower_case_name(name);
}

Compressor::Compressor(const File& file, const std::filesystem::path& name)
    : file_(file), archive_(new_archive_writer(name)) {
  const auto store = [](archive*, void* owner, const void* block, size_t size) -> la_ssize_t {
    auto& self = *static_cast<Compressor*>(owner);
    const auto bytes = static_cast<la_ssize_t>(size);
    try {
      self.file_.write_at(self.written_, block, bytes);
    } catch (...) {
      self.file_failure_ = std::current_exception();
      return ARCHIVE_FATAL;
    }
    self.written_ += bytes;
    return bytes;
  };
  const std::unique_ptr<archive_entry, void (*)(archive_entry*)> entry(archive_entry_new(),
                                                                       archive_entry_free);
  if (!entry) throw std::bad_alloc();
  archive_entry_set_filetype(entry.get(), AE_IFREG);
  // A block size of zero keeps libarchive from padding the file, as it would for a tape.
  require(archive_write_set_format_raw(archive_.get()) == ARCHIVE_OK &&
          archive_write_set_bytes_per_block(archive_.get(), 0) == ARCHIVE_OK &&
          archive_write_open(archive_.get(), this, nullptr, store, nullptr) == ARCHIVE_OK &&
          archive_write_header(archive_.get(), entry.get()) == ARCHIVE_OK);
}

void Compressor::write(std::string_view text) {
  require(archive_write_data(archive_.get(), text.data(), text.size()) == std::ssize(text));
}

void Compressor::finish() { require(archive_write_close(archive_.get()) == ARCHIVE_OK); }

void Compressor::require(bool succeeded) const {
  if (file_failure_) std::rethrow_exception(file_failure_);
  if (!succeeded) throw Error("cannot write {}: {}", file_.path().string(), archive_reason(archive_.get()));
}

}  // namespace infer_dist::frontend
