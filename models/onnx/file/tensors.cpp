#include "models/onnx/file/tensors.h"

#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <system_error>

#include "core/base/error.h"
#include "core/base/file.h"
#include "core/base/format.h"
#include "models/onnx/model.h"

namespace infer_dist::models {
namespace {

// Elements that are stored as a list of numbers. The 16-bit floats are listed as their bits.
HostTensor listed_tensor(const onnx::TensorProto& tensor, DType dtype, const Extents& shape) {
  const auto convert = [&](const auto& values) {
    if (values.size() != count_elements(shape))
      throw InputError("it has {} elements, and its shape {} needs {}", values.size(),
                       describe_extents(shape), count_elements(shape));
    if (sizeof values[0] == size_of(dtype)) return HostTensor::copy_of(dtype, shape, values.data());
    HostTensor result = HostTensor::zeros(dtype, shape);
    for (int i = 0; i < values.size(); ++i)
      store_scalar(result.data.get(), is_float(dtype) ? DType::uint16 : dtype, i,
                   {static_cast<int64_t>(values[i])});
    return result;
  };
  if (dtype == DType::float32) return convert(tensor.float_data());
  if (dtype == DType::int64) return convert(tensor.int64_data());
  if (dtype == DType::uint32 || dtype == DType::uint64) return convert(tensor.uint64_data());
  return convert(tensor.int32_data());
}

int64_t parse_byte_count(const onnx::StringStringEntryProto& entry) {
  const std::string& text = entry.value();
  int64_t count = -1;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  if (error != std::errc() || end != text.data() + text.size() || count < 0)
    throw InputError("the {} of its external data is {}", entry.key(), quote(text));
  return count;
}

bool lies_within(const std::filesystem::path& path, const std::filesystem::path& folder) {
  return std::ranges::mismatch(folder, path).in1 == folder.end();
}

}  // namespace

HostTensor OnnxTensorReader::read(const onnx::TensorProto& tensor) try {
  const DType dtype = onnx_dtype(tensor.data_type());
  const Extents shape(tensor.dims().begin(), tensor.dims().end());
  const int64_t needed = count_elements(shape) * size_of(dtype);
  const bool is_external = tensor.data_location() == onnx::TensorProto::EXTERNAL;
  if (needed == 0) return HostTensor::zeros(dtype, shape);
  if (!is_external && !tensor.has_raw_data()) return listed_tensor(tensor, dtype, shape);

  const Bytes bytes = is_external ? external_bytes(tensor, needed) : Bytes{file_, tensor.raw_data()};
  if (std::ssize(bytes.text) != needed)
    throw InputError("it has {} bytes, and its shape {} needs {}", bytes.text.size(), describe_extents(shape),
                     needed);
  if (reinterpret_cast<uintptr_t>(bytes.text.data()) % size_of(dtype) != 0)
    return HostTensor::copy_of(dtype, shape, bytes.text.data());
  // Nothing writes to a constant.
  return {dtype, shape, {bytes.owner, reinterpret_cast<std::byte*>(const_cast<char*>(bytes.text.data()))}};
} catch (const InputError& error) {
  throw InputError("tensor {}: {}", quote(tensor.name()), error.what());
}

OnnxTensorReader::Bytes OnnxTensorReader::external_bytes(const onnx::TensorProto& tensor, int64_t needed) {
  std::string location;
  int64_t offset = 0;
  int64_t length = needed;
  for (const onnx::StringStringEntryProto& entry : tensor.external_data()) {
    if (entry.key() == "location") location = entry.value();
    if (entry.key() == "offset") offset = parse_byte_count(entry);
    if (entry.key() == "length") length = parse_byte_count(entry);
  }
  const Bytes& file = mapped_file(location);
  if (length > std::ssize(file.text) - offset)
    throw InputError("{} has {} bytes, but the tensor needs {} from byte {} on", quote(location),
                     file.text.size(), length, offset);
  return {file.owner, file.text.substr(offset, length)};
}

const OnnxTensorReader::Bytes& OnnxTensorReader::mapped_file(const std::string& location) {
  if (const auto found = mapped_.find(location); found != mapped_.end()) return found->second;
  if (!folder_) throw InputError("its data is in {}, but the model was not given as a file", quote(location));
  std::error_code error;
  const std::filesystem::path folder = std::filesystem::canonical(*folder_, error);
  const std::filesystem::path named = (folder / location).lexically_normal();
  const std::filesystem::path path = std::filesystem::weakly_canonical(named, error);
  // A Hugging Face cache links each file of REPOSITORY/snapshots/... to REPOSITORY/blobs.
  const std::filesystem::path repository = path.parent_path().parent_path();
  const bool is_hub_blob =
      path.parent_path().filename() == "blobs" && lies_within(folder, repository / "snapshots");
  if (location.find('\0') != std::string::npos || !lies_within(named, folder) ||
      !(lies_within(path, folder) || is_hub_blob))
    throw InputError("its data is in {}, which is outside the model's folder", quote(location));
  if (!std::filesystem::is_regular_file(path, error))
    throw InputError("its data is in {}, but the model's folder has no such file", quote(location));

  const File file(path, File::Mode::read);
  const auto size = static_cast<size_t>(file.size());
  if (size == 0) return mapped_[location];
  void* memory = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.descriptor(), 0);
  if (memory == MAP_FAILED)
    throw InputError("cannot map {}: {}", path.string(), std::generic_category().message(errno));
  const std::shared_ptr<void> owner(memory, [size](void* start) { munmap(start, size); });
  return mapped_[location] = {owner, {static_cast<const char*>(memory), size}};
}

}  // namespace infer_dist::models
