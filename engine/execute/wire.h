#pragma once

#include <cstring>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "core/base/error.h"

// Serialises messages between ranks. Values are copied as raw bytes, without versions or a fixed byte order,
// because all ranks run the same build. Writer and reader are called alike, as `wire(a, b, c)`, so one
// generic function can list a message's fields for both directions.

namespace infer_dist::engine {

template <typename T>
concept PlainData = std::is_trivially_copyable_v<T>;

class WireWriter {
 public:
  void operator()(const auto&... fields) { (put(fields), ...); }
  std::string bytes() && { return std::move(bytes_); }

 private:
  void put(const PlainData auto& value) {
    bytes_.append(reinterpret_cast<const char*>(&value), sizeof value);
  }

  template <PlainData T>
  void put(const std::vector<T>& list) {
    put(list.size());
    if (!list.empty()) bytes_.append(reinterpret_cast<const char*>(list.data()), list.size() * sizeof(T));
  }

  template <typename T>
  void put(const std::vector<std::vector<T>>& lists) {
    put(lists.size());
    for (const std::vector<T>& list : lists) put(list);
  }

  void put(const std::string& text) {
    put(text.size());
    bytes_ += text;
  }

  template <typename T>
  void put(const std::shared_ptr<const T>& pointer) {
    put(pointer != nullptr);
    if (pointer) put(*pointer);
  }

  std::string bytes_;
};

class WireReader {
 public:
  explicit WireReader(std::string_view bytes) : bytes_(bytes) {}

  void operator()(auto&... fields) { (take(fields), ...); }

 private:
  void take_bytes(void* destination, size_t count) {
    if (count > bytes_.size()) throw Error("a message from another rank arrived incomplete");
    if (count > 0) std::memcpy(destination, bytes_.data(), count);
    bytes_.remove_prefix(count);
  }

  void take(PlainData auto& value) { take_bytes(&value, sizeof value); }

  template <PlainData T>
  void take(std::vector<T>& list) {
    size_t count = 0;
    take(count);
    list.resize(count);
    take_bytes(list.data(), count * sizeof(T));
  }

  template <typename T>
  void take(std::vector<std::vector<T>>& lists) {
    size_t count = 0;
    take(count);
    lists.resize(count);
    for (std::vector<T>& list : lists) take(list);
  }

  void take(std::string& text) {
    size_t count = 0;
    take(count);
    text.resize(count);
    take_bytes(text.data(), count);
  }

  template <typename T>
  void take(std::shared_ptr<const T>& pointer) {
    bool present = false;
    take(present);
    T value;
    if (present) take(value);
    pointer = present ? std::make_shared<const T>(std::move(value)) : nullptr;
  }

  std::string_view bytes_;
};

}  // namespace infer_dist::engine
