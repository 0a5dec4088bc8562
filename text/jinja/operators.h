#pragma once

#include "text/jinja/arena.h"

// Jinja's comparison and arithmetic operators, with Python's semantics.

namespace infer_dist::text::jinja {

bool equal(Arena& arena, Value left, Value right);

// `symbol` is one of == != < <= > >= in.
bool compare(Arena& arena, std::string_view symbol, Value left, Value right);

// `symbol` is one of + - * / // % ** ~.
Value compute(Arena& arena, std::string_view symbol, Value left, Value right);

}  // namespace infer_dist::text::jinja
