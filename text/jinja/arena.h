#pragma once

#include <forward_list>
#include <map>
#include <memory>
#include <string>
#include <vector>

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
  class Level {
   public:
    explicit Level(Arena& arena);
    Level(const Level&) = delete;
    Level& operator=(const Level&) = delete;
    ~Level() { --arena_.depth_; }

   private:
    Arena& arena_;
  };

  // For building a value whose size is not known: they pay before it grows.
  void append(std::string& text, std::string_view piece);
  void push(std::vector<Value>& items, Value item);

  Value keep(std::string text);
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

  Limits limits_;
  int64_t steps_ = 0;
  int64_t bytes_ = 0;
  int depth_ = 0;
  std::forward_list<std::string> texts_;
  std::forward_list<std::vector<Value>> lists_;
  std::forward_list<std::unique_ptr<Object>> objects_;
  std::map<const char*, std::string*> growing_;  // the texts with room to spare, by where they end
};

}  // namespace infer_dist::jinja
