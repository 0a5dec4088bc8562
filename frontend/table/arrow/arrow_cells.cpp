#include "frontend/table/arrow/arrow_cells.h"

#include <arrow/array/builder_binary.h>
#include <arrow/array/builder_nested.h>
#include <arrow/array/builder_primitive.h>

namespace infer_dist::frontend {
namespace {

std::shared_ptr<arrow::DataType> arrow_type(const ColumnType& type) {
  switch (type.kind) {
    case ColumnType::Kind::boolean: return arrow::boolean();
    case ColumnType::Kind::integer: return arrow::int64();
    case ColumnType::Kind::real: return arrow::float64();
    case ColumnType::Kind::list: return arrow::list(arrow_type(type.children.front()));
    case ColumnType::Kind::object:
      return type.children.empty() ? arrow::utf8() : arrow::struct_(arrow_fields(type));
    default: return arrow::utf8();
  }
}

}  // namespace

arrow::FieldVector arrow_fields(const ColumnType& object) {
  arrow::FieldVector fields;
  for (const ColumnType& member : object.children)
    fields.push_back(arrow::field(member.name, arrow_type(member)));
  return fields;
}

arrow::Status append_cell(arrow::ArrayBuilder& builder, const Cell& cell, int64_t& bytes) {
  bytes += 8;
  if (const auto* truth = std::get_if<bool>(&cell.value))
    return static_cast<arrow::BooleanBuilder&>(builder).Append(*truth);
  if (const auto* integer = std::get_if<int64_t>(&cell.value))
    return static_cast<arrow::Int64Builder&>(builder).Append(*integer);
  if (const auto* real = std::get_if<double>(&cell.value))
    return static_cast<arrow::DoubleBuilder&>(builder).Append(*real);
  if (const auto* text = std::get_if<std::string>(&cell.value)) {
    bytes += std::ssize(*text);
    return static_cast<arrow::StringBuilder&>(builder).Append(*text);
  }
  const auto* items = std::get_if<std::vector<Cell>>(&cell.value);
  if (items == nullptr) return builder.AppendNull();
  if (auto* list = dynamic_cast<arrow::ListBuilder*>(&builder)) {
    ARROW_RETURN_NOT_OK(list->Append());
    for (const Cell& item : *items) ARROW_RETURN_NOT_OK(append_cell(*list->value_builder(), item, bytes));
    return arrow::Status::OK();
  }
  auto& object = static_cast<arrow::StructBuilder&>(builder);
  for (int field = 0; field < object.num_fields(); ++field)
    ARROW_RETURN_NOT_OK(append_cell(*object.field_builder(field), items->at(field), bytes));
  return object.Append();
}

}  // namespace infer_dist::frontend
