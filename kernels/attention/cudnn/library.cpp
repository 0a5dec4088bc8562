#include "kernels/attention/cudnn/library.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <cstdio>

#include "core/base/error.h"
#include "kernels/cuda/find_function.h"

namespace infer_dist::kernels {
namespace {

constexpr const char* cudnn_file = "libcudnn.so.9";
// 9.14.0, the oldest version that the backend has been run with.
constexpr size_t oldest_cudnn = 91400;

std::string spell_cudnn_version(size_t number) {
  return fmt::format("{}.{}.{}", number / 10000, number / 100 % 100, number % 100);
}

// Tries the dynamic loader's search first, so that a process that already has cuDNN, such as PyTorch, uses
// that copy. The library is never closed, since cuDNN runs code at process exit.
void* open_cudnn() {
  if (void* library = dlopen(cudnn_file, RTLD_NOW)) return library;
  const std::string reason = dlerror();  // NOLINT(concurrency-mt-unsafe): glibc keeps it for each thread
  if (void* library = dlopen(fmt::format("{}/{}", INFER_DIST_CUDNN_FOLDER, cudnn_file).c_str(), RTLD_NOW))
    return library;
  throw InputError("cannot load cuDNN ({}): add its folder to LD_LIBRARY_PATH", reason);
}

// For destructors, which cannot throw.
void warn_of_cudnn_leak(cudnnStatus_t status) {
  if (status != CUDNN_STATUS_SUCCESS && std::uncaught_exceptions() == 0)
    static_cast<void>(std::fprintf(stderr, "warning: cuDNN failed to free a resource: status %d\n", status));
}

}  // namespace

CudnnLibrary::CudnnLibrary() {
  void* library = open_cudnn();
  decltype(&cudnnGetVersion) get_version = nullptr;
  find_function(library, "cudnnGetVersion", get_version);
  version_ = spell_cudnn_version(get_version());
  if (get_version() < oldest_cudnn) {
    throw InputError("cuDNN must be {} or later, but is {}", spell_cudnn_version(oldest_cudnn), version_);
  }
  decltype(&cudnnCreate) create_handle = nullptr;
  find_function(library, "cudnnCreate", create_handle);
  find_function(library, "cudnnDestroy", destroy_handle_);
  find_function(library, "cudnnGetErrorString", name_status_);
  find_function(library, "cudnnGetLastErrorString", last_error_);
  find_function(library, "cudnnSetStream", set_stream_);
  find_function(library, "cudnnBackendCreateDescriptor", create_);
  find_function(library, "cudnnBackendDestroyDescriptor", destroy_);
  find_function(library, "cudnnBackendSetAttribute", set_);
  find_function(library, "cudnnBackendGetAttribute", get_);
  find_function(library, "cudnnBackendFinalize", finalize_);
  find_function(library, "cudnnBackendExecute", execute_);
  check(create_handle(&handle_), "starting");
}

CudnnLibrary::~CudnnLibrary() { warn_of_cudnn_leak(destroy_handle_(handle_)); }

void CudnnLibrary::execute(cudnnBackendDescriptor_t plan, cudnnBackendDescriptor_t addresses,
                           cudaStream_t stream) const {
  check(set_stream_(handle_, stream), "taking a stream");
  check(execute_(handle_, plan, addresses), "launching a kernel");
}

std::string CudnnLibrary::explain(cudnnStatus_t status) const {
  std::array<char, 1024> detail{};
  last_error_(detail.data(), detail.size());
  return fmt::format("{}{}{}", name_status_(status), detail[0] == '\0' ? "" : ": ", detail.data());
}

void CudnnLibrary::check(cudnnStatus_t status, const char* action) const {
  if (status != CUDNN_STATUS_SUCCESS)
    throw Error("cuDNN {} failed {}: {}", version_, action, explain(status));
}

CudnnDescriptor::Object::~Object() {
  if (raw != nullptr) warn_of_cudnn_leak(library->destroy_(raw));
}

CudnnDescriptor::CudnnDescriptor(const CudnnLibrary& library, cudnnBackendDescriptorType_t type)
    : object_(std::make_shared<Object>()) {
  object_->library = &library;
  library.check(library.create_(type, &object_->raw), "creating a descriptor");
}

CudnnDescriptor& CudnnDescriptor::set_values(Attribute name, cudnnBackendAttributeType_t type, int64_t count,
                                             const void* values) {
  const CudnnLibrary& library = *object_->library;
  library.check(library.set_(raw(), name, type, count, values), "setting an attribute");
  return *this;
}

CudnnDescriptor& CudnnDescriptor::set(Attribute name, std::span<const CudnnDescriptor> parts) {
  std::vector<cudnnBackendDescriptor_t> values;
  for (const CudnnDescriptor& part : parts) {
    values.push_back(part.raw());
    object_->parts.push_back(part.object_);
  }
  return set_each(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, values);
}

CudnnDescriptor& CudnnDescriptor::finalize() {
  object_->library->check(object_->library->finalize_(raw()), "finalising a descriptor");
  return *this;
}

std::string CudnnDescriptor::try_finalize() {
  const cudnnStatus_t status = object_->library->finalize_(raw());
  return status == CUDNN_STATUS_SUCCESS ? "" : object_->library->explain(status);
}

int64_t CudnnDescriptor::number(Attribute name) const {
  const CudnnLibrary& library = *object_->library;
  int64_t value = 0;
  library.check(library.get_(raw(), name, CUDNN_TYPE_INT64, 1, nullptr, &value), "reading an attribute");
  return value;
}

CudnnDescriptor CudnnDescriptor::part(Attribute name, cudnnBackendDescriptorType_t type) const {
  const CudnnLibrary& library = *object_->library;
  CudnnDescriptor found(library, type);
  cudnnBackendDescriptor_t value = found.raw();
  int64_t count = 0;
  library.check(
      library.get_(raw(), name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &count, static_cast<void*>(&value)),
      "reading an attribute");
  return found;
}

std::vector<cudnnBackendNumericalNote_t> CudnnDescriptor::numerical_notes() const {
  const CudnnLibrary& library = *object_->library;
  std::vector<cudnnBackendNumericalNote_t> notes(CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
  int64_t count = 0;
  library.check(library.get_(raw(), CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
                             std::ssize(notes), &count, notes.data()),
                "reading an engine's notes");
  notes.resize(std::min(count, std::ssize(notes)));
  return notes;
}

std::vector<CudnnDescriptor> CudnnDescriptor::list(Attribute name, cudnnBackendDescriptorType_t type) const {
  const CudnnLibrary& library = *object_->library;
  int64_t count = 0;
  library.check(library.get_(raw(), name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, &count, nullptr),
                "counting a list");
  std::vector<CudnnDescriptor> parts;
  std::vector<cudnnBackendDescriptor_t> values(count);
  for (cudnnBackendDescriptor_t& value : values) value = parts.emplace_back(library, type).raw();
  if (count == 0) return parts;
  library.check(library.get_(raw(), name, CUDNN_TYPE_BACKEND_DESCRIPTOR, count, &count,
                             static_cast<void*>(values.data())),
                "reading a list");
  parts.erase(parts.begin() + std::min(count, std::ssize(parts)), parts.end());
  return parts;
}

}  // namespace infer_dist::kernels
