#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>

// The parts of `text_driver`, the program through which tests in Python question the text library.

namespace infer_dist::text {

// Answers one line of JSON with another.
using Answerer = std::function<std::string(std::string_view)>;

// Each part's source describes its arguments and its lines.
Answerer chat_driver();
Answerer grammar_driver(std::span<char*> arguments);
Answerer jinja_driver();
Answerer tokenizer_driver(std::span<char*> arguments);

}  // namespace infer_dist::text
