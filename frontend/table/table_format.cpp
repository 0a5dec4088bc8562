#include "frontend/table/table_format.h"

#include <algorithm>

#include "core/base/error.h"
#include "frontend/io/compression.h"
#include "frontend/io/text_file.h"

namespace infer_dist::frontend {

std::optional<ArrowSource::Format> find_arrow_format(const TableSource& source) {
  const File file(source.path, File::Mode::read);
  std::string beginning(std::min<int64_t>(file.size(), 32), '\0');
  file.read_at(0, beginning.data(), std::ssize(beginning));
  // A CSV's header may begin with these letters too, but no unprintable byte follows them there.
  const bool is_binary = std::ranges::any_of(
      beginning, [](unsigned char byte) { return byte < '\t' || (byte > '\r' && byte < ' '); });
  if (is_binary && beginning.starts_with("PAR1")) return ArrowSource::Format::parquet;
  if (is_binary && beginning.starts_with("ARROW1")) return ArrowSource::Format::ipc_file;
  if (beginning.starts_with("\xff\xff\xff\xff")) return ArrowSource::Format::ipc_stream;

  if (beginning.starts_with("PK\x03\x04") || beginning.starts_with("\xd0\xcf\x11\xe0"))
    throw InputError("{} is a spreadsheet or a zip archive; save its table as \"CSV UTF-8\"", source.name);
  if (beginning.starts_with("version https://git-lfs"))
    throw InputError("{} is only a Git LFS pointer; fetch the data with `git lfs pull`", source.name);
  const std::string ending = Compressor::inner_name(source.name).extension();
  if (ending == ".parquet" || ending == ".arrow" || ending == ".feather")
    throw InputError("{} does not begin as a {} file does; is it empty, or compressed as a whole?",
                     source.name, ending);
  return std::nullopt;
}

bool is_json_table(const TableSource& source) {
  const std::string ending = Compressor::inner_name(source.name).extension();
  if (ending == ".jsonl" || ending == ".json" || ending == ".ndjson") return true;
  if (ending == ".csv" || ending == ".tsv") return false;
  TextFile file(source.path, source.name);
  for (std::string_view text; !(text = file.read()).empty();) {
    // Skip white space, and the bytes of a byte order mark.
    const size_t first = text.find_first_not_of(" \t\r\n\xEF\xBB\xBF");
    if (first != std::string_view::npos) return text[first] == '{' || text[first] == '[';
  }
  return false;
}

bool names_parquet(const std::filesystem::path& output) {
  const std::filesystem::path inner = Compressor::inner_name(output);
  const bool is_compressed = inner.native().size() != output.filename().native().size();
  return inner.extension() == ".parquet" && !is_compressed;
}

}  // namespace infer_dist::frontend
