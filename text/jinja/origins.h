#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

// Taint tracking: which bytes of a template's output came from which of its inputs. The caller numbers the
// input strings that it cares about, and such a number is an "origin".

namespace infer_dist::jinja {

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

  // For a span that lies after all the others.
  void add_span(Span span);
};

// The origins of strings, by their addresses. A substring points into its string, so `strip`, `split` and
// slices keep origins at no cost, and only code that copies bytes has to carry them over.
class Origins {
 public:
  // The bytes must stay in place while this object is used. If a string is marked twice, the first counts.
  void mark(std::string_view text, size_t origin);
  // With offsets in `text`.
  std::vector<Span> spans_of(std::string_view text) const;

 private:
  std::map<uintptr_t, Span> by_end_;  // with addresses for offsets
};

}  // namespace infer_dist::jinja
