#pragma once

#include <cudnn_graph.h>

#include <memory>
#include <span>
#include <string>
#include <vector>

namespace infer_dist {

// cuDNN and a handle of it for the current GPU. The library is opened here rather than linked, so a program
// that does not use it neither needs it nor waits for it.
class CudnnLibrary {
 public:
  // Throws an InputError if the machine has no cuDNN, or too old a one.
  CudnnLibrary();
  CudnnLibrary(const CudnnLibrary&) = delete;
  CudnnLibrary& operator=(const CudnnLibrary&) = delete;
  ~CudnnLibrary();

  const std::string& version() const { return version_; }  // "9.19.0"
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

// An object of cuDNN's graph API: it is given attributes, finalised, and then used. Copies share the object,
// and keep alive those that it was given.
class CudnnDescriptor {
 public:
  using Attribute = cudnnBackendAttributeName_t;

  // The library must outlive it.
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

}  // namespace infer_dist
