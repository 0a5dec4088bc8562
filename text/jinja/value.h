#pragma once

#include <bit>
#include <cstdint>
#include <span>
#include <string_view>

// The dynamically typed values of the Jinja interpreter.

namespace infer_dist::text::jinja {

// The Python types that a value can have, grouped by what the Value stores.
enum class Kind {
  none,
  // These store a number.
  boolean,
  integer,
  real,
  // These store a text.
  undefined,     // the name of what is missing
  huge_integer,  // the digits of a JSON integer beyond 64 bits, which can only be printed
  string,
  markup,    // a string after `| safe`, which can only be printed and added to
  function,  // its name
  // These store a span of items.
  list,
  tuple,
  range,
  view,    // a dict's keys(), values() or items()
  dict,    // alternating keys and values
  method,  // the bound object and the method's name
  // These point at an Object.
  generator,
  name_space,
  loop,
  macro,
};

// The text of the undefined value that `x if false` gives.
constexpr std::string_view if_without_else = "an if without else";

// The base of mutable values, which are held by reference.
struct Object {
  virtual ~Object() = default;
};

// A small, copyable value that owns nothing. What it points at must live in an Arena or a Template, or
// outlive both. Texts are valid UTF-8.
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
  // The type's name, as in Python's error messages.
  std::string_view type_name() const;

  // The as_ accessors throw TemplateError for a value of another kind, and `reject` throws such an error.
  int64_t as_integer() const;
  double as_real() const;
  std::string_view as_string() const;
  [[noreturn]] void reject(std::string_view expected) const;

  // Unchecked accessors: the value's kind must store a text, items or an object.
  std::string_view text() const { return {static_cast<const char*>(data_), static_cast<size_t>(number_)}; }
  std::span<const Value> items() const;
  template <typename Derived>
  Derived& object() const {
    return *static_cast<Derived*>(static_cast<Object*>(const_cast<void*>(data_)));
  }

 private:
  Value(Kind kind, int64_t number) : kind_(kind), number_(number) {}

  Kind kind_ = Kind::none;
  int64_t number_ = 0;  // an integer, the bits of a double, or the length of a text or span
  const void* data_ = nullptr;
};

inline Value::Value(Kind kind, std::span<const Value> items)
    : kind_(kind), number_(std::ssize(items)), data_(items.data()) {}

inline std::span<const Value> Value::items() const {
  return {static_cast<const Value*>(data_), static_cast<size_t>(number_)};
}

}  // namespace infer_dist::text::jinja
