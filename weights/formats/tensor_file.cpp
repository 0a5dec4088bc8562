#include "weights/formats/tensor_file.h"

#include <unistd.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/base/error.h"
#include "core/base/file.h"
#include "core/base/format.h"
#include "weights/formats/hdf5_file.h"
#include "weights/formats/safetensors.h"

namespace infer_dist::weights {
namespace {

bool names_safetensors(const std::filesystem::path& path) { return path.extension() == ".safetensors"; }

std::string safetensors_type_name(DType dtype) {
  if (dtype == DType::boolean) return "BOOL";
  const char* kind = dtype == DType::bfloat16          ? "BF"
                     : is_float(dtype)                 ? "F"
                     : name_of(dtype).starts_with('u') ? "U"
                                                       : "I";
  return fmt::format("{}{}", kind, 8 * size_of(dtype));
}

NamedTensors read_safetensors_tensors(const std::filesystem::path& path) {
  const std::map<std::string, SafetensorsEntry> entries = read_safetensors_header(path);
  const File file(path, File::Mode::read);
  NamedTensors tensors;
  for (const auto& [name, entry] : entries) {
    const DType* dtype = std::ranges::find(tensor_dtypes, entry.type, safetensors_type_name);
    if (dtype == std::end(tensor_dtypes))
      throw InputError("{}: tensor {} is of type {}, which is not supported", path.string(), quote(name),
                       quote(entry.type));
    if (count_elements(entry.shape) * size_of(*dtype) != entry.bytes.size())
      throw InputError("{}: tensor {} has {} bytes, which do not fit its shape", path.string(), quote(name),
                       entry.bytes.size());
    const HostTensor& tensor = tensors[name] = HostTensor::zeros(*dtype, entry.shape);
    file.read_at(entry.bytes.begin, tensor.data.get(), tensor.bytes());
  }
  return tensors;
}

void write_safetensors_tensors(const std::filesystem::path& path, const NamedTensors& tensors) {
  // With the widest types first, every tensor is aligned.
  std::vector<std::pair<std::string, HostTensor>> ordered(tensors.begin(), tensors.end());
  std::ranges::stable_sort(ordered, std::greater<>(),
                           [](const auto& entry) { return size_of(entry.second.dtype); });
  nlohmann::json header = nlohmann::json::object();
  int64_t offset = 0;
  for (const auto& [name, tensor] : ordered) {
    header[name] = {{"dtype", safetensors_type_name(tensor.dtype)},
                    {"shape", tensor.shape},
                    {"data_offsets", {offset, offset + tensor.bytes()}}};
    offset += tensor.bytes();
  }
  std::string text = header.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  const int64_t length = round_up(std::ssize(text), sizeof length);
  text.resize(length, ' ');
  const File file(path, File::Mode::create);
  file.write_at(0, &length, sizeof length);
  file.write_at(sizeof length, text.data(), length);
  offset = int64_t{sizeof length} + length;
  for (const auto& [name, tensor] : ordered)
    file.write_at(std::exchange(offset, offset + tensor.bytes()), tensor.data.get(), tensor.bytes());
}

// The inverse of `escape_hdf5_name`, for the two escapes that the names of tensors need.
std::string unescaped_name(std::string name) {
  for (size_t at = name.find('%'); at != std::string::npos; at = name.find('%', at + 1)) {
    if (name.compare(at, 3, "%2F") == 0) {
      name.replace(at, 3, "/");
    } else if (name.compare(at, 3, "%25") == 0) {
      name.erase(at + 1, 2);
    }
  }
  return name;
}

NamedTensors read_hdf5_tensors(const std::filesystem::path& path) {
  const Hdf5File file = Hdf5File::open(path);
  NamedTensors tensors;
  for (const std::string& name : file.dataset_names()) {
    const DType dtype = file.dtype_of(name);
    const Hdf5Dataset dataset = file.open_dataset(name, dtype);
    const auto [entry, is_new] =
        tensors.emplace(unescaped_name(name), HostTensor::zeros(dtype, dataset.shape()));
    if (!is_new) throw InputError("{} has two datasets for {}", path.string(), quote(entry->first));
    dataset.read_all(entry->second.data.get());
  }
  return tensors;
}

void write_hdf5_tensors(const std::filesystem::path& path, const NamedTensors& tensors) {
  constexpr int64_t metadata_bytes = 2048;
  Hdf5File file = Hdf5File::create(path, metadata_bytes);
  for (const auto& [name, tensor] : tensors)
    file.create_dataset(escape_hdf5_name(name), tensor.dtype, tensor.shape).write(tensor.data.get());
  file.close();
}

}  // namespace

void require_tensor_file_name(const std::filesystem::path& path) {
  if (!names_safetensors(path) && path.extension() != ".h5" && path.extension() != ".hdf5")
    throw InputError("{} must end in .safetensors, .h5 or .hdf5", quote(path.string()));
}

NamedTensors read_tensor_file(const std::filesystem::path& path) {
  require_tensor_file_name(path);
  return names_safetensors(path) ? read_safetensors_tensors(path) : read_hdf5_tensors(path);
}

void write_tensor_file(const std::filesystem::path& path, const NamedTensors& tensors) {
  require_tensor_file_name(path);
  const std::filesystem::path unfinished = fmt::format("{}.{}.tmp", path.string(), getpid());
  try {
    names_safetensors(path) ? write_safetensors_tensors(unfinished, tensors)
                            : write_hdf5_tensors(unfinished, tensors);
    File(unfinished, File::Mode::update).sync();
    rename_durably(unfinished, path);
  } catch (const std::exception&) {
    std::error_code ignored;
    std::filesystem::remove(unfinished, ignored);
    throw;
  }
}

}  // namespace infer_dist::weights
