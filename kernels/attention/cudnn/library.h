#pragma once

#include <cudnn_graph.h>

#include <memory>
#include <span>
#include <string>
#include <vector>

namespace infer_dist::kernels {

// cuDNN's functions, and a handle for the current GPU. The library is loaded with dlopen rather than linked,
// so a program that does not use it needs no cuDNN and does not pay for loading it.
class CudnnLibrary {
 public:
  // Throws an InputError if cuDNN is missing or too old.
  CudnnLibrary();
  CudnnLibrary(const CudnnLibrary&) = delete;
  CudnnLibrary& operator=(const CudnnLibrary&) = delete;
  ~CudnnLibrary();

  const std::string& version() const { return version_; }  // such as "9.19.0"
  cudnnHandle_t handle() const { return handle_; }
  void execute(cudnnBackendDescriptor_t plan, cudnnBackendDescriptor_t addresses, cudaStream_t stream) const;

 private:
  friend class CudnnDescriptor;

  std::string explain(cudnnStatus_t status) const;
  void check(cudnnStatus_t status, const char* action) const;

  decltype(&cudnnGetErrorString) name_status_ = nullptr;
  decltype(&cudnnGetLastErrorString) last_error_ = nullptr;
  decltype(&cudnnDestroy) destroy_handle_ = nullptr;
  decltype(&cudnnSetStream) set_stream_ = nullptr;
  decltype(&cudnnBackendCreateDescriptor) create_ = nullptr;
  decltype(&cudnnBackendDestroyDescriptor) destroy_ = nullptr;
  decltype(&cudnnBackendSetAttribute) set_ = nullptr;
  decltype(&cudnnBackendGetAttribute) get_ = nullptr;
  decltype(&cudnnBackendFinalize) finalize_ = nullptr;
  decltype(&cudnnBackendExecute) execute_ = nullptr;
  std::string version_;
  cudnnHandle_t handle_ = nullptr;
};

// A backend descriptor of cuDNN's graph API: set its attributes, finalise it, then use it. Copies share one
// descriptor, which keeps alive the descriptors that were set as its attributes.
class CudnnDescriptor {
 public:
  using Attribute = cudnnBackendAttributeName_t;

  // `library` must outlive the descriptor.
  CudnnDescriptor(const CudnnLibrary& library, cudnnBackendDescriptorType_t type);

  cudnnBackendDescriptor_t raw() const { return object_->raw; }

  template <typename T>
  CudnnDescriptor& set(Attribute name, cudnnBackendAttributeType_t type, const T& value) {
    return set_each(name, type, std::span(&value, 1));
  }
  template <typename List>
  CudnnDescriptor& set_each(Attribute name, cudnnBackendAttributeType_t type, const List& values) {
    return set_values(name, type, std::ssize(values), static_cast<const void*>(values.data()));
  }
  CudnnDescriptor& set(Attribute name, const CudnnDescriptor& part) { return set(name, {&part, 1}); }
  CudnnDescriptor& set(Attribute name, std::span<const CudnnDescriptor> parts);

  CudnnDescriptor& finalize();
  // Returns cuDNN's reason if it refuses, and otherwise an empty string.
  std::string try_finalize();

  int64_t number(Attribute name) const;
  CudnnDescriptor part(Attribute name, cudnnBackendDescriptorType_t type) const;
  // For an engine: the ways in which its arithmetic is unusual.
  std::vector<cudnnBackendNumericalNote_t> numerical_notes() const;
  std::vector<CudnnDescriptor> list(Attribute name, cudnnBackendDescriptorType_t type) const;

 private:
  struct Object {
    const CudnnLibrary* library = nullptr;
    cudnnBackendDescriptor_t raw = nullptr;
    std::vector<std::shared_ptr<Object>> parts;

    ~Object();
  };

  CudnnDescriptor& set_values(Attribute name, cudnnBackendAttributeType_t type, int64_t count,
                              const void* values);

  std::shared_ptr<Object> object_;
};

}  // namespace infer_dist::kernels
