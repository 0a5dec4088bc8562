#pragma once

#include <string>
#include <string_view>

// Recognises input files that are not JSON at all, such as CSV or Parquet. A job then fails at once and says
// how to convert the file, instead of reporting an error for every line.

namespace infer_dist::frontend {

// Throws InputError if `first_line` shows that the input called `name` has such a format.
void refuse_unsupported_format(const std::string& name, std::string_view first_line);

}  // namespace infer_dist::frontend
