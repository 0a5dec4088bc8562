#include "frontend/job/prompt_preview.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "frontend/protocol/json_text.h"
#include "text/tokenizer/tokenizer.h"

namespace infer_dist::frontend {
namespace {

constexpr size_t previewed_tokens_at_each_end = 200;

std::string preview_tokens(std::span<const int32_t> tokens, const text::Tokenizer* tokenizer) {
  if (tokenizer == nullptr) return fmt::format("  [{}]\n", fmt::join(tokens, ", "));
  const std::string decoded = tokenizer->decode(tokens, false);
  std::string shown;
  for (std::string_view rest = decoded; !rest.empty();) {
    const size_t length = std::min(rest.find('\n'), rest.size() - 1) + 1;
    shown += "  ";
    append_json_string(shown, rest.substr(0, length));
    shown += '\n';
    rest.remove_prefix(length);
  }
  return shown;
}

}  // namespace

std::string preview_prompt(std::span<const int32_t> prompt, const ModelContext& context) {
  constexpr size_t kept = previewed_tokens_at_each_end;
  if (prompt.size() <= 3 * kept) return preview_tokens(prompt, context.tokenizer);
  return fmt::format("{}  ... {} more tokens ...\n{}", preview_tokens(prompt.first(kept), context.tokenizer),
                     prompt.size() - 2 * kept, preview_tokens(prompt.last(kept), context.tokenizer));
}

}  // namespace infer_dist::frontend
