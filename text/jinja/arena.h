#pragma once

#include <forward_list>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "text/jinja/origins.h"
#include "text/jinja/value.h"

// Memory and resource limits for one rendering of a template.

namespace infer_dist::text::jinja {

// The limits of one rendering. docs/chat.md lists them.
struct Limits {
  int64_t steps = 50'000'000;
  int64_t bytes = 256 << 20;  // total allocations, including the output
  int depth = 1000;           // nesting of expressions, statements, macro calls and values together
  // If false, turning None or an undefined value into text is an error, where Jinja gives "None" or "".
  bool prints_missing = true;
};

// Owns all values of one rendering until it ends, so reference cycles need no care. It also enforces the
// Limits: any code that loops or recurses over values must charge its work here.
class Arena {
 public:
  explicit Arena(Limits limits = {}) : limits_(limits) {}
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;

  const Limits& limits() const { return limits_; }

  void step(size_t count = 1);
  // Charges for one pass over the text.
  void scan(std::string_view text) { step(1 + text.size() / 16); }

  // Held during each call of a recursive function, to enforce the depth limit.
  class DepthGuard {
   public:
    explicit DepthGuard(Arena& arena);
    DepthGuard(const DepthGuard&) = delete;
    DepthGuard& operator=(const DepthGuard&) = delete;
    ~DepthGuard() { --arena_.depth_; }

   private:
    Arena& arena_;
  };

  // Tags a string with an origin, which is carried into every text that is built from it in this arena.
  void mark(std::string_view text, size_t origin);

  // `append` and `push` grow a text or a list under construction, and charge for the memory first.
  void append(Text& text, std::string_view piece);
  // Appends convert(piece) and keeps its origins. `convert` must work character by character, as escaping
  // does.
  void append(Text& text, std::string_view piece,
              const std::function<std::string(std::string_view)>& convert);
  void push(std::vector<Value>& items, Value item);

  // These move their argument into the arena, and return a value that points at it.
  Value keep(std::string text);
  Value keep(Text text);
  Value keep(Kind kind, std::vector<Value> items);
  // Leaves spare capacity, so that appending to a text repeatedly takes linear time and memory in total.
  Value concatenate(std::string_view left, std::string_view right);

  template <typename Derived>
  Derived& make() {
    allocate(sizeof(Derived));
    return static_cast<Derived&>(*objects_.emplace_front(std::make_unique<Derived>()));
  }

 private:
  void allocate(size_t bytes);
  // Appends with origins. `kept` must have the capacity, so that it does not move.
  void grow(std::string& kept, std::string_view piece);

  Limits limits_;
  int64_t steps_ = 0;
  int64_t bytes_ = 0;
  int depth_ = 0;
  std::forward_list<std::string> texts_;
  std::forward_list<std::vector<Value>> lists_;
  std::forward_list<std::unique_ptr<Object>> objects_;
  std::map<const char*, std::string*> growing_;  // texts with spare capacity, by the address of their end
  Origins origins_;
};

}  // namespace infer_dist::text::jinja
