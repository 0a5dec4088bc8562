#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

// Taint tracking: which bytes of a template's output came from which of its inputs. The caller numbers the
// input strings that it cares about, and such a number is an "origin".

namespace infer_dist::text::jinja {

// The bytes [begin, end) of a text, which came from one origin.
struct Span {
  size_t begin;
  size_t end;
  size_t origin;
};

// A text that is being built. Its spans are in order, and the bytes between them have no origin.
struct Text {
  std::string bytes;
  std::vector<Span> spans;

  // `span` must lie after all existing spans. It is merged with an adjacent one of the same origin.
  void add_span(Span span);
};

// Maps memory addresses to origins. A substring points into its string, so `strip`, `split` and slices keep
// their origins for free, and only code that copies bytes has to carry them over.
class Origins {
 public:
  // The bytes must not move while this object is in use. If a string is marked twice, the first origin wins.
  void mark(std::string_view text, size_t origin);
  // The marked parts of `text`, with offsets relative to it.
  std::vector<Span> spans_of(std::string_view text) const;

 private:
  std::map<uintptr_t, Span> by_end_;  // keyed by end address; `begin` and `end` are addresses too
};

}  // namespace infer_dist::text::jinja
