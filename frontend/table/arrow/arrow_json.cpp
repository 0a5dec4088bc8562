#include "frontend/table/arrow/arrow_json.h"

#include <arrow/array.h>
#include <arrow/extension_type.h>
#include <arrow/scalar.h>
#include <arrow/util/base64.h>
#include <arrow/util/float16.h>
#include <arrow/visit_array_inline.h>
#include <fmt/core.h>

#include <cmath>
#include <type_traits>

#include "core/base/error.h"
#include "frontend/protocol/json_text.h"

namespace infer_dist::frontend {
namespace {

template <typename Real>
void append_real(std::string& json, Real value) {
  const std::string digits = std::isfinite(value) ? fmt::format("{}", value) : "null";
  json += digits;
  // Write 2.0 rather than 2, which readers would take for an integer.
  if (digits.find_first_of(".en") == std::string::npos) json += ".0";
}

struct JsonVisitor {
  std::string& json;
  int64_t index;

  template <typename Array>
  arrow::Status Visit(const Array& array) {  // NOLINT(readability-identifier-naming): Arrow calls it
    using Type = typename Array::TypeClass;
    if constexpr (std::is_same_v<Type, arrow::BooleanType>) {
      json += array.Value(index) ? "true" : "false";
    } else if constexpr (arrow::is_integer_type<Type>::value) {
      json += std::to_string(array.Value(index));
    } else if constexpr (std::is_same_v<Type, arrow::HalfFloatType>) {
      append_real(json, arrow::util::Float16::FromBits(array.Value(index)).ToFloat());
    } else if constexpr (arrow::is_floating_type<Type>::value) {
      append_real(json, array.Value(index));
    } else if constexpr (arrow::is_string_type<Type>::value || std::is_same_v<Type, arrow::StringViewType>) {
      append_json_string(json, array.GetView(index));
    } else if constexpr (arrow::is_base_binary_type<Type>::value ||
                         std::is_same_v<Type, arrow::BinaryViewType> ||
                         std::is_same_v<Type, arrow::FixedSizeBinaryType>) {
      append_json_string(json, arrow::util::base64_encode(array.GetView(index)));
    } else if constexpr (std::is_same_v<Type, arrow::MapType>) {
      append_map(array);
    } else if constexpr (requires { array.value_slice(index); }) {
      append_items(array);
    } else if constexpr (std::is_same_v<Type, arrow::StructType>) {
      append_struct(array);
    } else if constexpr (std::is_same_v<Type, arrow::DictionaryType>) {
      append_arrow_json(json, *array.dictionary(), array.GetValueIndex(index));
    } else {
      ARROW_ASSIGN_OR_RAISE(const auto scalar, array.GetScalar(index));
      append_json_string(json, scalar->ToString());
    }
    return arrow::Status::OK();
  }

  arrow::Status Visit(const arrow::ExtensionArray& array) {  // NOLINT(readability-identifier-naming)
    append_arrow_json(json, *array.storage(), index);
    return arrow::Status::OK();
  }

  template <typename List>
  void append_items(const List& list) {
    append_json_list(json, list.value_length(index), [&](size_t at) {
      append_arrow_json(json, *list.values(), list.value_offset(index) + static_cast<int64_t>(at));
    });
  }

  // A map with text keys is an object. Any other is a list of keys and values.
  void append_map(const arrow::MapArray& map) {
    if (!arrow::is_string(map.keys()->type_id())) return append_items(map);
    json += '{';
    for (int64_t at = map.value_offset(index); at < map.value_offset(index + 1); ++at) {
      if (at > map.value_offset(index)) json += ',';
      append_arrow_json(json, *map.keys(), at);
      json += ':';
      append_arrow_json(json, *map.items(), at);
    }
    json += '}';
  }

  void append_struct(const arrow::StructArray& object) {
    json += '{';
    for (int field = 0; field < object.num_fields(); ++field) {
      if (field > 0) json += ',';
      append_json_string(json, object.type()->field(field)->name());
      json += ':';
      append_arrow_json(json, *object.field(field), index);
    }
    json += '}';
  }
};

}  // namespace

void append_arrow_json(std::string& json, const arrow::Array& array, int64_t index) {
  if (array.IsNull(index)) {
    json += "null";
    return;
  }
  JsonVisitor visitor{json, index};
  if (const arrow::Status status = arrow::VisitArrayInline(array, &visitor); !status.ok())
    throw InputError("cannot read a value of the type {}: {}", array.type()->ToString(), status.message());
}

}  // namespace infer_dist::frontend
