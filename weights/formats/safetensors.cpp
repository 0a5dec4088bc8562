#include "weights/formats/safetensors.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/base/error.h"
#include "core/base/file.h"
#include "core/base/format.h"
#include "core/base/json.h"
#include "weights/formats/checkpoint.h"
#include "weights/formats/documents.h"
#include "weights/loader/blocks.h"

namespace infer_dist::weights {
namespace {

using SafetensorsEntries = std::map<std::string, SafetensorsEntry>;

// A file is the header's length in 8 bytes, the header, and the data.
constexpr int64_t header_length_bytes = 8;
constexpr uint64_t max_header_bytes = 100'000'000;  // the limit of the safetensors library

std::optional<DType> safetensors_dtype(std::string_view type) {
  if (type == "F32") return DType::float32;
  if (type == "F16") return DType::float16;
  if (type == "BF16") return DType::bfloat16;
  if (type == "F8_E4M3") return DType::float8_e4m3;
  if (type == "I32") return DType::int32;
  if (type == "U8") return DType::uint8;
  return std::nullopt;
}

std::string read_header_text(const File& file) {
  const int64_t size = file.size();
  if (size < header_length_bytes) throw InputError("it has only {} bytes", size);
  std::string start(header_length_bytes, '\0');
  file.read_at(0, start.data(), header_length_bytes);
  if (start == "version ") throw InputError("it is a Git LFS pointer; `git lfs pull` fetches the weights");
  uint64_t length = 0;
  file.read_at(0, &length, header_length_bytes);
  if (length > std::min<uint64_t>(max_header_bytes, size - header_length_bytes)) {
    throw InputError("it has {} bytes and claims a header of {}", size, length);
  }
  std::string text(length, '\0');
  file.read_at(header_length_bytes, text.data(), static_cast<int64_t>(length));
  return text;
}

SafetensorsEntry parse_entry(const JsonField& value, int64_t data_start) {
  SafetensorsEntry entry{.type = value["dtype"].string(),
                         .shape = value["shape"].integers(0, max_stored_size)};
  entry.dtype = safetensors_dtype(entry.type);
  if (!is_plausible_shape(entry.shape)) throw InputError("its shape is too large");
  const std::vector<int64_t> offsets = value["data_offsets"].integers(0, max_stored_size);
  if (offsets.size() != 2 || offsets[0] > offsets[1]) throw InputError("\"data_offsets\" is not a range");
  entry.bytes = {data_start + offsets[0], data_start + offsets[1]};
  if (entry.dtype) {
    const int64_t needed = TensorInfo{.dtype = *entry.dtype, .shape = entry.shape}.bytes();
    if (entry.bytes.size() != needed) {
      throw InputError("it has {} bytes, and its shape {} needs {}", entry.bytes.size(),
                       describe_shape(entry.shape), needed);
    }
  }
  return entry;
}

// safetensors has no checksums. But it allows neither gaps nor overlaps, and checking that catches most
// damage to a header.
void require_contiguous(const SafetensorsEntries& entries, Range data) {
  std::map<std::pair<int64_t, int64_t>, const std::string*> in_file_order;
  for (const auto& [name, entry] : entries) {
    const bool is_new = in_file_order.emplace(std::pair(entry.bytes.begin, entry.bytes.end), &name).second;
    if (!is_new && !entry.bytes.empty()) throw InputError("tensor {} overlaps another", quote(name));
  }
  int64_t position = data.begin;
  for (const auto& [bytes, name] : in_file_order) {
    if (bytes.first != position)
      throw InputError("tensor {} overlaps another or follows a gap", quote(*name));
    position = bytes.second;
    if (position > data.end) {
      throw InputError("it is cut short at byte {}, and tensor {} ends at byte {}", data.end, quote(*name),
                       position);
    }
  }
  if (position != data.end) throw InputError("{} bytes follow its last tensor", data.end - position);
}

}  // namespace

std::map<std::string, SafetensorsEntry> read_safetensors_header(const std::filesystem::path& path) {
  require_regular_file(path);
  const File file(path, File::Mode::read);
  try {
    const std::string text = read_header_text(file);
    const int64_t data_start = header_length_bytes + std::ssize(text);
    const nlohmann::json header = parse_json_file(text, "");
    SafetensorsEntries entries;
    for (const auto& [name, value] : header.get_ref<const nlohmann::json::object_t&>()) {
      if (name == "__metadata__") continue;
      try {
        entries.emplace(name, parse_entry(JsonField(&value, ""), data_start));
      } catch (const InputError& error) {
        throw InputError("tensor {}: {}", quote(name), error.what());
      }
    }
    require_contiguous(entries, {data_start, file.size()});
    return entries;
  } catch (const InputError& error) {
    throw InputError("{} is not a valid safetensors file: {}", path.string(), error.what());
  }
}

std::map<std::string, std::vector<std::string>> read_safetensors_index(const std::filesystem::path& path) {
  const std::string text = read_document(path);
  try {
    const nlohmann::json index = parse_json_file(text, "");
    const JsonField places = JsonField(&index, "")["weight_map"];
    std::map<std::string, std::vector<std::string>> files;
    for (const std::string_view tensor : places.keys()) {
      const JsonField file = places[tensor];
      if (!file.value().is_string() || !is_plain_file_name(file.string())) {
        throw InputError("the place of tensor {} is not the name of a file in the same folder",
                         quote(tensor));
      }
      files[file.string()].emplace_back(tensor);
    }
    if (files.empty()) throw InputError("it lists no tensors");
    return files;
  } catch (const InputError& error) {
    throw InputError("{} is not a valid index: {}", path.string(), error.what());
  }
}

bool is_plain_file_name(std::string_view name) {
  const auto forbidden = [](unsigned char character) { return character < ' ' || character == '/'; };
  return !name.empty() && name.size() <= 200 && name != "." && name != ".." &&
         std::ranges::none_of(name, forbidden);
}

}  // namespace infer_dist::weights
