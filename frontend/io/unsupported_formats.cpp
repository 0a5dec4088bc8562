#include "frontend/io/unsupported_formats.h"

#include "core/base/error.h"
#include "frontend/io/compression.h"

namespace infer_dist::frontend {
namespace {

struct UnsupportedFormat {
  std::string_view magic;
  std::string_view name;
  std::string_view remedy;
};

constexpr std::string_view template_advice =
    "to make a request of each row of a table, give --template, such as --template '{{ text }}'";

// Compressed data only gets here if it is nested inside gzip, its header is corrupt, or libarchive was built
// without that compression.
constexpr UnsupportedFormat unsupported_formats[] = {
    {"\x1f\x8b", "compressed twice", "pipe it through zcat into -i -"},
    {"\x28\xb5\x2f\xfd", "zstd data that cannot be read here", "pipe it through zstdcat into -i -"},
    {"\xfd\x37zXZ", "xz data that cannot be read here", "pipe it through xzcat into -i -"},
    {"BZh", "bzip2 data that cannot be read here", "pipe it through bzcat into -i -"},
    {"PK\x03\x04", "a zip archive or a spreadsheet", "take out the requests as JSON lines"},
    {"PAR1", "a Parquet file", template_advice},
    {"ARROW1", "an Arrow file", template_advice},
    {"\xff\xff\xff\xff", "an Arrow file", template_advice},
};

// Recognises CSV or TSV by the file's extension, by a delimiter in the first line, or by the lone header
// "prompt".
bool is_table(const std::string& name, std::string_view first_line) {
  if (first_line.find('{') != std::string_view::npos || first_line.starts_with('[')) return false;
  const std::filesystem::path ending = Compressor::inner_name(name).extension();
  return ending == ".csv" || ending == ".tsv" || first_line.find_first_of(",;\t") != std::string_view::npos ||
         first_line == "prompt";
}

}  // namespace

void refuse_unsupported_format(const std::string& name, std::string_view first_line) {
  const auto refuse = [&](std::string_view format, std::string_view remedy) {
    throw InputError("{} is {}, but the input must be JSON lines or a JSON array: {}", name, format, remedy);
  };
  for (const UnsupportedFormat& format : unsupported_formats) {
    if (first_line.starts_with(format.magic)) refuse(format.name, format.remedy);
  }
  if (first_line.find("}\r{") != std::string_view::npos)
    refuse("split by carriage returns alone", R"(convert it with tr '\r' '\n')");
  if (is_table(name, first_line)) refuse("a table such as CSV, or other plain text", template_advice);
}

}  // namespace infer_dist::frontend
