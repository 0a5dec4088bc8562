#pragma once

#include <memory>
#include <string>

#include "frontend/table/arrow_module.h"

namespace infer_dist::frontend {

// See ArrowModule::create.
std::unique_ptr<ParquetWriter> create_parquet_writer(int descriptor, const std::string& name,
                                                     const ParquetLayout& layout);

}  // namespace infer_dist::frontend
