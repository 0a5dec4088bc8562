#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/dtype.h"
#include "core/base/range.h"

namespace infer_dist::weights {

// RAII wrappers for the part of HDF5's C API that we need. They are thread-safe, through one global
// lock. A failure names the file. It is an InputError when reading, and an Error when writing.

// Owns an HDF5 identifier of any kind.
class Hdf5Handle {
 public:
  explicit Hdf5Handle(int64_t id = -1) : id_(id) {}
  Hdf5Handle(Hdf5Handle&& other) noexcept;
  Hdf5Handle& operator=(Hdf5Handle&& other) noexcept;
  ~Hdf5Handle();

  int64_t id() const { return id_; }
  int64_t release();

 private:
  int64_t id_;
};

// Something that has attributes: a file's root group or a dataset.
class Hdf5Object {
 public:
  // Strings are stored with a fixed length, because HDF5 keeps variable-length ones in a heap without
  // checksums.
  void set_attribute(const char* name, std::string_view value);
  void set_attribute(const char* name, int64_t value);
  void set_attribute(const char* name, std::span<const int64_t> values);

  bool has_attribute(const char* name) const;
  std::string text_attribute(const char* name) const;
  int64_t integer_attribute(const char* name) const;

 protected:
  Hdf5Object(std::string description, bool writing);

  // These return the result of an HDF5 call, or throw if it failed.
  int64_t check(int64_t result) const;
  Hdf5Handle own(int64_t id) const { return Hdf5Handle(check(id)); }
  [[noreturn]] void fail(std::string_view reason) const;

  Hdf5Handle make_type(DType type) const;
  Hdf5Handle make_space(std::span<const int64_t> shape) const;

 private:
  friend class Hdf5File;
  friend class Hdf5Dataset;

  void write_attribute(const char* name, int64_t type, const Hdf5Handle& space, const void* data);
  Hdf5Handle open_single_attribute(const char* name) const;

  Hdf5Handle handle_;
  std::string description_;
  bool writing_;
};

class Hdf5Dataset : public Hdf5Object {
 public:
  std::vector<int64_t> shape() const;
  void require_shape(const std::vector<int64_t>& expected) const;
  // The data's offset in the file, if they are stored contiguously, uncompressed and in the requested type.
  // They can then be read and written without HDF5.
  std::optional<int64_t> offset() const;

  // Reads a range of the first dimension.
  void read(Range rows, void* destination) const;
  void read_all(void* destination) const;
  void write(const void* source);

 private:
  friend class Hdf5File;
  Hdf5Dataset(const Hdf5Object& file, const std::string& name, DType type);

  Hdf5Handle type_;  // the element type in memory
};

class Hdf5File : public Hdf5Object {
 public:
  static Hdf5File open(const std::filesystem::path& path);
  // Reserves one block of `metadata_bytes`, so that readers find all headers without seeking.
  static Hdf5File create(const std::filesystem::path& path, int64_t metadata_bytes);

  // The paths of all datasets, without the leading slash.
  std::vector<std::string> dataset_names() const;
  // The type that holds a dataset's elements exactly. Throws if there is none.
  DType dtype_of(const std::string& name) const;

  // A dataset keeps its file open.
  Hdf5Dataset open_dataset(const std::string& name, DType type) const;
  // Creates a contiguous dataset, and any groups on its path. Its space is allocated but not written.
  Hdf5Dataset create_dataset(const std::string& name, DType type, std::span<const int64_t> shape);

  // Flushes and closes the file. Unlike the destructor, this reports a failure.
  void close();

 private:
  using Hdf5Object::Hdf5Object;
  Hdf5Handle access_properties() const;
};

// Percent-encodes any text so that it is one component of a path inside an HDF5 file.
std::string escape_hdf5_name(std::string_view name);

// The version of the HDF5 library that is loaded.
std::string hdf5_version();

}  // namespace infer_dist::weights
