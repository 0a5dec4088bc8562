#pragma once

#include <cstdint>
#include <filesystem>

#include "core/base/file.h"

namespace infer_dist {

// Throws InputError if the name's ending promises a format other than JSON lines, plain or compressed.
void check_output_name(const std::filesystem::path& name);

// What a job's output holds now.
struct OutputContents {
  int64_t file_bytes = 0;
  int64_t text_bytes = 0;  // after decompression
  int64_t lines = 0;       // that have their newline
  uint64_t hash = 0;       // the sum of their `result_checksum`s
  bool ends_well = false;  // after a newline, and not inside compressed data
};

// Reads as far as it can. If `copy` is not null, the text is written to it.
OutputContents read_output(const std::filesystem::path& path, const File* copy = nullptr);

}  // namespace infer_dist
