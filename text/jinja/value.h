#pragma once

#include <bit>
#include <cstdint>
#include <span>
#include <string_view>

namespace infer_dist::jinja {

// Python's types, by what a value of each holds.
enum class Kind {
  none,
  // a number
  boolean,
  integer,
  real,
  // a text
  undefined,     // the name of what is missing
  huge_integer,  // the digits of a request's number beyond 64 bits, which can only be printed
  string,
  markup,    // a string after `| safe`, which can only be printed and added to
  function,  // its name
  // items
  list,
  tuple,
  range,
  view,    // of a dict's keys, values or items
  dict,    // keys and values in turn
  method,  // its owner and its name
  // an object
  generator,
  name_space,
  loop,
  macro,
};

// What can change while a template runs.
struct Object {
  virtual ~Object() = default;
};

// It owns nothing: what it points at lives in an Arena or a Template, or outlives both. Texts are valid
// UTF-8.
class Value {
 public:
  Value() = default;
  Value(Kind kind, std::string_view text) : kind_(kind), number_(std::ssize(text)), data_(text.data()) {}
  Value(Kind kind, std::span<const Value> items);
  Value(Kind kind, Object& object) : kind_(kind), data_(&object) {}

  static Value boolean(bool truth) { return {Kind::boolean, int64_t{truth}}; }
  static Value integer(int64_t number) { return {Kind::integer, number}; }
  static Value real(double number) { return {Kind::real, std::bit_cast<int64_t>(number)}; }
  static Value string(std::string_view text) { return {Kind::string, text}; }
  static Value undefined(std::string_view name) { return {Kind::undefined, name}; }

  Kind kind() const { return kind_; }
  template <typename... Kinds>
  bool is(Kinds... kinds) const {
    return ((kind_ == kinds) || ...);
  }
  bool is_whole() const { return is(Kind::boolean, Kind::integer); }
  bool is_number() const { return is_whole() || is(Kind::real); }
  bool is_true() const;
  // As Python's messages have it.
  std::string_view type_name() const;

  // These fail for a value of another kind.
  int64_t as_integer() const;
  double as_real() const;
  std::string_view as_string() const;
  [[noreturn]] void reject(std::string_view expected) const;

  // These need a kind that holds such a thing.
  std::string_view text() const { return {static_cast<const char*>(data_), static_cast<size_t>(number_)}; }
  std::span<const Value> items() const;
  template <typename Derived>
  Derived& object() const {
    return *static_cast<Derived*>(static_cast<Object*>(const_cast<void*>(data_)));
  }

 private:
  Value(Kind kind, int64_t number) : kind_(kind), number_(number) {}

  Kind kind_ = Kind::none;
  int64_t number_ = 0;  // or the bits of a real, or a length
  const void* data_ = nullptr;
};

inline Value::Value(Kind kind, std::span<const Value> items)
    : kind_(kind), number_(std::ssize(items)), data_(items.data()) {}

inline std::span<const Value> Value::items() const {
  return {static_cast<const Value*>(data_), static_cast<size_t>(number_)};
}

}  // namespace infer_dist::jinja
