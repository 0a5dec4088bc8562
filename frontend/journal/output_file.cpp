#include "frontend/journal/output_file.h"

#include <algorithm>

#include "core/base/error.h"
#include "frontend/io/compression.h"
#include "frontend/io/input_decoder.h"
#include "frontend/job/result_line.h"

namespace infer_dist::frontend {

void check_output_name(const std::filesystem::path& name) {
  constexpr std::string_view other_formats[] = {
      ".7z",      ".arrow",  ".avro", ".br",   ".csv",  ".db",  ".feather",     ".h5",
      ".hdf5",    ".lz",     ".lz4",  ".lzma", ".npy",  ".npz", ".ods",         ".orc",
      ".parquet", ".pickle", ".pkl",  ".pq",   ".pt",   ".rar", ".safetensors", ".sqlite",
      ".tar",     ".tgz",    ".tsv",  ".xls",  ".xlsx", ".xml", ".zip"};
  const std::string ending = Compressor::inner_name(name).extension();
  if (std::ranges::count(other_formats, ending) > 0) {
    throw InputError(
        "cannot write {}: results are JSON lines, not {}; end the name in .jsonl, or in .jsonl.gz, .zst, "
        ".xz or .bz2 to compress them. With --template, the output can also be .parquet",
        name.string(), ending);
  }
  Compressor::check_support(name);
}

OutputContents read_output(const std::filesystem::path& path, const File* copy) {
  const File file(path, File::Mode::read);
  OutputContents contents{.file_bytes = file.size()};
  std::string block(1 << 14, '\0');
  bool unreadable = false;  // tells an I/O error, which is rethrown, from corrupt data
  Decompressor decompressor(
      [&] {
        unreadable = true;
        const int64_t count = file.read_some(block.data(), std::ssize(block));
        unreadable = false;
        return std::string_view(block.data(), count);
      },
      path.string());
  InputDecoder decoder;
  std::string text;  // always begins at the start of a line
  for (bool ended = false; !ended;) {
    const size_t searched = text.size();
    try {
      const std::string_view bytes = decompressor.read();
      ended = bytes.empty();
      decoder.decode(bytes, ended, text);
    } catch (const InputError&) {
      if (unreadable) throw;
      return contents;
    }
    const std::string_view fresh = std::string_view(text).substr(searched);
    if (copy != nullptr) copy->write_at(contents.text_bytes, fresh.data(), std::ssize(fresh));
    contents.text_bytes += std::ssize(fresh);
    size_t begin = 0;
    for (size_t end = text.find('\n', searched); end != std::string::npos; end = text.find('\n', begin)) {
      contents.hash += result_checksum(std::string_view(text).substr(begin, end + 1 - begin));
      ++contents.lines;
      begin = end + 1;
    }
    text.erase(0, begin);
  }
  contents.ends_well = text.empty();
  return contents;
}

}  // namespace infer_dist::frontend
