#pragma once

#include <forward_list>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "text/jinja/origins.h"
#include "text/jinja/value.h"

namespace infer_dist::jinja {

// docs/chat.md lists these.
struct Limits {
  int64_t steps = 50'000'000;
  int64_t bytes = 256 << 20;  // of all that is made, the output included
  int depth = 1000;           // of expressions, statements, macro calls and values together
};

// Owns the values of one rendering until it ends, so that cycles need no care, and counts work and memory
// against the limits. Whatever loops or recurses over values pays here.
class Arena {
 public:
  explicit Arena(Limits limits = {}) : limits_(limits) {}
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;

  void step(size_t count = 1);
  // Pays for one pass over the text.
  void scan(std::string_view text) { step(1 + text.size() / 16); }

  // Held during each call of a recursive function.
  class DepthGuard {
   public:
    explicit DepthGuard(Arena& arena);
    DepthGuard(const DepthGuard&) = delete;
    DepthGuard& operator=(const DepthGuard&) = delete;
    ~DepthGuard() { --arena_.depth_; }

   private:
    Arena& arena_;
  };

  // Gives a string an origin, which every text that is built from it in this arena keeps.
  void mark(std::string_view text, size_t origin);

  // For building a value whose size is not known: they pay before it grows.
  void append(Text& text, std::string_view piece);
  // Appends convert(piece), for a conversion that goes character by character, such as escaping.
  void append(Text& text, std::string_view piece,
              const std::function<std::string(std::string_view)>& convert);
  void push(std::vector<Value>& items, Value item);

  Value keep(std::string text);
  Value keep(Text text);
  Value keep(Kind kind, std::vector<Value> items);
  // Adding to a text again and again takes linear time and memory.
  Value concatenate(std::string_view left, std::string_view right);

  template <typename Derived>
  Derived& make() {
    allocate(sizeof(Derived));
    return static_cast<Derived&>(*objects_.emplace_front(std::make_unique<Derived>()));
  }

 private:
  void allocate(size_t bytes);
  // Appends within the capacity of `kept`, which therefore stays in place.
  void grow(std::string& kept, std::string_view piece);

  Limits limits_;
  int64_t steps_ = 0;
  int64_t bytes_ = 0;
  int depth_ = 0;
  std::forward_list<std::string> texts_;
  std::forward_list<std::vector<Value>> lists_;
  std::forward_list<std::unique_ptr<Object>> objects_;
  std::map<const char*, std::string*> growing_;  // the texts with room to spare, by where they end
  Origins origins_;
};

}  // namespace infer_dist::jinja
