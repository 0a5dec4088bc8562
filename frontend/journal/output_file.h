#pragma once

#include <cstdint>
#include <filesystem>

#include "core/base/file.h"

// Checks on a job's final output file: that its name suits JSON lines, and that its contents are still
// intact.

namespace infer_dist::frontend {

// Throws InputError if the name's extension promises a format other than plain or compressed JSON lines.
void check_output_name(const std::filesystem::path& name);

// A summary of what an output file holds, to compare with the job's record.
struct OutputContents {
  int64_t file_bytes = 0;
  int64_t text_bytes = 0;  // after decompression
  int64_t lines = 0;       // complete lines only
  uint64_t hash = 0;       // the sum of the lines' result_checksum
  bool ends_well = false;  // ends with a newline, and its compressed data is complete
};

// Reads the output up to its end or the first corruption. If `copy` is not null, the decompressed text is
// written to it.
OutputContents read_output(const std::filesystem::path& path, const File* copy = nullptr);

}  // namespace infer_dist::frontend
