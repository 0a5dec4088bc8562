#pragma once

#include <arrow/type_fwd.h>

#include <cstdint>
#include <string>

namespace infer_dist::frontend {

// Appends one value of an array as JSON. Bytes become base64, dates, times and decimals become text, and NaN
// and the infinities become null.
void append_arrow_json(std::string& json, const arrow::Array& array, int64_t index);

}  // namespace infer_dist::frontend
