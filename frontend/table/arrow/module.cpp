// The entry point of libinfer_dist_arrow.so.

#include <arrow/type.h>
#include <arrow/type_traits.h>

#include "frontend/table/arrow/arrow_reader.h"
#include "frontend/table/arrow/parquet_writer.h"
#include "frontend/table/arrow_module.h"

namespace infer_dist::frontend {
namespace {

class LinkedArrow final : public ArrowModule {
 public:
  std::vector<ArrowColumn> columns(const ArrowSource& source) const override {
    const ArrowReader reader(source);
    std::vector<ArrowColumn> found;
    for (const auto& field : reader.schema()->fields()) {
      const arrow::Type::type type = field->type()->id();
      found.push_back({field->name(), arrow::is_binary(type) || type == arrow::Type::BINARY_VIEW ||
                                          type == arrow::Type::FIXED_SIZE_BINARY});
    }
    return found;
  }

  std::unique_ptr<RowReader> open(const ArrowSource& source,
                                  std::span<const std::string> wanted) const override {
    return std::make_unique<ArrowReader>(source, wanted);
  }

  std::unique_ptr<ParquetWriter> create(int descriptor, const std::string& name,
                                        const ParquetLayout& layout) const override {
    return create_parquet_writer(descriptor, name, layout);
  }
};

}  // namespace
}  // namespace infer_dist::frontend

[[gnu::visibility("default")]] const infer_dist::frontend::ArrowModule* infer_dist_arrow_module() {
  static const infer_dist::frontend::LinkedArrow linked;
  return &linked;
}
