#pragma once

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "core/base/file.h"
#include "weights/formats/checkpoint.h"
#include "weights/formats/identity.h"
#include "weights/loader/blocks.h"

namespace infer_dist::weights {

// A checkpoint in memory. Tests write files from it, and compare what they read back with it.
class TestCheckpoint : public Checkpoint {
 public:
  static Documents usual_documents() {
    return {{"config.json", "{\"model_type\": \"test\"}\n"},
            {"chat_template.jinja", std::string("\xff\0{{ x }}", 9)},
            {"tokenizer.json", ""}};
  }

  // Fills the tensors with a pattern in which a shift by whole rows or tiles shows. The stored fixture of
  // format version 1 holds this pattern, so it must not change.
  explicit TestCheckpoint(const std::vector<TensorInfo>& tensors, Documents documents = usual_documents())
      : Checkpoint("test source", std::move(documents)) {
    for (const TensorInfo& tensor : tensors) {
      add_tensor(tensor);
      std::string& bytes = data[tensor.name];
      bytes.resize(tensor.bytes());
      char* next = bytes.data();
      for (size_t i = tensor.name.size(), end = i + bytes.size(); i < end; ++i) {
        *next++ = static_cast<char>(i * 7 + i / 251 + i / 65521);
      }
    }
  }

  std::string identity() const override { return identity_by_reading(*this); }

  void set_floats(const std::string& name, const std::vector<float>& values) {
    convert_elements(values.data(), DType::float32, data.at(name).data(), find(name)->dtype,
                     std::ssize(values));
  }

  std::map<std::string, std::string> data;  // by tensor name
  std::function<void()> before_read;        // lets a test fail or pause a read

 private:
  void read_block(const TensorInfo& tensor, Range rows, Range columns,
                  std::byte* destination) const override {
    if (before_read) before_read();
    const int64_t element = size_of(tensor.dtype);
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      data.at(tensor.name)
          .copy(reinterpret_cast<char*>(destination) + (row - rows.begin) * columns.size() * element,
                columns.size() * element, (row * tensor.columns() + columns.begin) * element);
    }
  }
};

inline std::string block_of(const WeightSource& source, const std::string& name, Range rows, Range columns) {
  const TensorInfo& tensor = *source.find(name);
  std::string bytes(rows.size() * columns.size() * size_of(tensor.dtype), '?');
  source.read(tensor, rows, columns, bytes.data());
  return bytes;
}

inline std::map<std::string, std::string> all_data_of(const Checkpoint& checkpoint) {
  std::map<std::string, std::string> data;
  for (const TensorInfo& tensor : checkpoint.tensors()) {
    data[tensor.name] = block_of(checkpoint, tensor.name, {0, tensor.rows()}, {0, tensor.columns()});
  }
  return data;
}

inline void expect_same_model(const Checkpoint& actual, const TestCheckpoint& expected) {
  EXPECT_EQ(actual.documents(), expected.documents());
  ASSERT_TRUE(all_data_of(actual) == expected.data);
  for (const TensorInfo& tensor : expected.tensors()) {
    EXPECT_EQ(actual.find(tensor.name)->shape, tensor.shape);
    EXPECT_EQ(actual.find(tensor.name)->dtype, tensor.dtype);
  }
  EXPECT_EQ(actual.identity(), expected.identity());
}

inline void put_file(const std::filesystem::path& path, const std::string& contents) {
  std::filesystem::create_directories(path.parent_path());
  File(path, File::Mode::create).write_at(0, contents.data(), std::ssize(contents));
}

inline std::string safetensors_bytes(const std::string& header, const std::string& data) {
  const uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + header + data;
}

inline void put_safetensors_folder(const std::filesystem::path& folder, const TestCheckpoint& source) {
  const std::map<DType, std::string> types = {{DType::float32, "F32"},
                                              {DType::float16, "F16"},
                                              {DType::bfloat16, "BF16"},
                                              {DType::int32, "I32"},
                                              {DType::uint8, "U8"}};
  std::string header = R"({"__metadata__": {"format": "pt"})";
  std::string data;
  for (const TensorInfo& tensor : source.tensors()) {
    header += fmt::format(R"(, "{}": {{"dtype": "{}", "shape": {}, "data_offsets": [{}, {}]}})", tensor.name,
                          types.at(tensor.dtype), describe_shape(tensor.shape), data.size(),
                          data.size() + tensor.bytes());
    data += source.data.at(tensor.name);
  }
  put_file(folder / "model.safetensors", safetensors_bytes(header + "}", data));
  for (const auto& [name, contents] : source.documents()) put_file(folder / name, contents);
}

inline void flip_byte(const std::filesystem::path& path, int64_t offset) {
  const File file(path, File::Mode::update);
  unsigned char byte = 0;
  file.read_at(offset, &byte, 1);
  byte ^= 1U << (offset % 8);
  file.write_at(offset, &byte, 1);
}

}  // namespace infer_dist::weights
