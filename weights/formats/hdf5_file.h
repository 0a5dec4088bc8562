#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/range.h"

namespace infer_dist {

// The part of HDF5 that checkpoints need. Calls may come from any thread, and take turns. A failure names the
// file, and is an InputError for a file that is read and an Error for one that is written.

enum class Hdf5Type { uint8, uint16, uint64, int32, float16, float32 };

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

// A file's root or a dataset.
class Hdf5Object {
 public:
  // Strings have a fixed length, because HDF5 keeps the other kind in a heap without checksums.
  void set_attribute(const char* name, std::string_view value);
  void set_attribute(const char* name, int64_t value);
  void set_attribute(const char* name, std::span<const int64_t> values);

  bool has_attribute(const char* name) const;
  std::string text_attribute(const char* name) const;
  int64_t integer_attribute(const char* name) const;

 protected:
  Hdf5Object(std::string description, bool writing);

  // Pass on the result of an HDF5 call, or throw its failure.
  int64_t check(int64_t result) const;
  Hdf5Handle own(int64_t id) const { return Hdf5Handle(check(id)); }
  [[noreturn]] void fail(std::string_view reason) const;

  Hdf5Handle make_type(Hdf5Type type) const;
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
  // Where the data lie in the file, if they do so in one plain run of the type asked for.
  std::optional<int64_t> offset() const;

  // `rows` count along the first dimension.
  void read(Range rows, void* destination) const;
  void write(const void* source);

 private:
  friend class Hdf5File;
  Hdf5Dataset(const Hdf5Object& file, const std::string& name, Hdf5Type type);

  Hdf5Handle type_;  // of the data in memory
};

class Hdf5File : public Hdf5Object {
 public:
  static Hdf5File open(const std::filesystem::path& path);
  // `metadata_bytes` are set aside in one block, so that readers find the headers without seeking.
  static Hdf5File create(const std::filesystem::path& path, int64_t metadata_bytes);

  // A dataset keeps its file open.
  Hdf5Dataset open_dataset(const std::string& name, Hdf5Type type) const;
  // Contiguous, with its place in the file settled and nothing written there. Groups are made as needed.
  Hdf5Dataset create_dataset(const std::string& name, Hdf5Type type, std::span<const int64_t> shape);

  // Writes what is pending and reports a failure, as the destructor cannot.
  void close();

 private:
  using Hdf5Object::Hdf5Object;
  Hdf5Handle access_properties() const;
};

// Any text as one component of a path inside an HDF5 file.
std::string escape_hdf5_name(std::string_view name);

// Of the library that is loaded.
std::string hdf5_version();

}  // namespace infer_dist
