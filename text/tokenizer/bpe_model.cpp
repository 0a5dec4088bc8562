#include "text/tokenizer/bpe_model.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <string>
#include <utility>

#include "core/base/error.h"
#include "core/base/format.h"
#include "text/utf8.h"

namespace infer_dist::text {

BpeModel::BpeModel(TokenizerFile& file) : vocabulary_(std::move(file.spellings), std::move(file.ids)) {
  const JsonField model = file.root()["model"];
  allow_options(model, {"vocab", "merges", "unk_token", "fuse_unk", "byte_fallback", "ignore_merges",
                        "dropout", "continuing_subword_prefix", "end_of_word_suffix"});
  if (!model["dropout"].is_null() && model["dropout"].number() != 0) model["dropout"].fail("not supported");
  for (const char* affix : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (!model[affix].is_null() && !model[affix].string().empty()) refuse_name(model[affix]);
  }
  fuse_unknown_ = model["fuse_unk"].boolean_or(false);
  ignore_merges_ = model["ignore_merges"].boolean_or(false);

  for (char32_t code_point = 0; code_point < short_characters_.size(); ++code_point) {
    std::string character;
    append_utf8(character, code_point);
    short_characters_[code_point] = vocabulary_.find(character).value_or(absent);
  }
  fallback_bytes_.fill(absent);
  if (model["byte_fallback"].boolean_or(false)) {
    for (size_t byte = 0; byte < fallback_bytes_.size(); ++byte) {
      fallback_bytes_[byte] = vocabulary_.find(fmt::format("<0x{:02X}>", byte)).value_or(absent);
    }
  }
  // An unk_token that is not in the vocabulary is only an error once a text needs it.
  if (!model["unk_token"].is_null())
    unknown_ = vocabulary_.find(model["unk_token"].string()).value_or(absent);
  read_merges(file.merges, model["merges"]);
}

void BpeModel::read_merges(const PackedStrings& merges, const JsonField& setting) {
  const auto id_of = [&](std::string_view spelling) {
    const std::optional<int32_t> token = vocabulary_.find(spelling);
    if (!token) setting.fail(fmt::format("{} is not in the vocabulary", quote(spelling)));
    return *token;
  };
  merges_.resize(std::bit_ceil(merges.size() + 1));
  std::string joined;
  for (size_t i = 0; i < merges.size(); i += 2) {
    joined.assign(merges[i]).append(merges[i + 1]);
    const Merge entry = {id_of(merges[i]), id_of(merges[i + 1]), static_cast<int32_t>(i / 2), id_of(joined)};
    merges_[slot_of(entry.left, entry.right)] = entry;
  }
}

size_t BpeModel::slot_of(int32_t left, int32_t right) const {
  const size_t mask = merges_.size() - 1;
  const uint64_t pair = static_cast<uint64_t>(left) * (max_token_id + 1) + right;
  size_t slot = (pair * 0x9E3779B97F4A7C15 >> 32) & mask;
  while (merges_[slot].left != absent && (merges_[slot].left != left || merges_[slot].right != right)) {
    slot = (slot + 1) & mask;
  }
  return slot;
}

void BpeModel::encode(std::string_view word, Workspace& workspace, std::vector<int32_t>& tokens) const {
  if (ignore_merges_) {
    if (const std::optional<int32_t> token = vocabulary_.find(word)) {
      tokens.push_back(*token);
      return;
    }
  }
  if (word.size() >= std::numeric_limits<int32_t>::max())
    throw InputError("the text is too long to tokenize");
  spell(word, workspace.symbols_);
  merge(workspace);
  for (const Workspace::Symbol& symbol : workspace.symbols_) {
    if (symbol.token != absent) tokens.push_back(symbol.token);
  }
}

void BpeModel::spell(std::string_view word, std::vector<Workspace::Symbol>& symbols) const {
  symbols.clear();
  const auto add = [&](int32_t token) {
    const auto position = static_cast<int32_t>(symbols.size());
    symbols.push_back({token, position - 1, position + 1});
  };
  const auto fallback = [&](char byte) { return fallback_bytes_[static_cast<unsigned char>(byte)]; };

  // As in Hugging Face's tokenizers, the unk_token for an unknown character is held back, so byte-fallback
  // tokens of the characters right after it come before it in the output. Without an unk_token, unknown
  // characters are dropped.
  bool unknown_waits = false;
  while (!word.empty()) {
    const std::string_view character = word.substr(0, first_character_length(word));
    word.remove_prefix(character.size());
    const int32_t token = character.size() <= 2 ? short_characters_[first_code_point(character)]
                                                : vocabulary_.find(character).value_or(absent);
    if (token != absent) {
      if (std::exchange(unknown_waits, false)) add(*unknown_);
      add(token);
    } else if (std::ranges::find(character, absent, fallback) == character.end()) {
      for (const char byte : character) add(fallback(byte));
    } else if (unknown_) {
      if (*unknown_ == absent) {
        throw InputError("the tokenizer's vocabulary has neither {} nor its unk_token", quote(character));
      }
      if (std::exchange(unknown_waits, true) && !fuse_unknown_) add(*unknown_);
    }
  }
  if (unknown_waits) add(*unknown_);
  if (!symbols.empty()) symbols.back().next = absent;
}

void BpeModel::merge(Workspace& workspace) const {
  std::vector<Workspace::Symbol>& symbols = workspace.symbols_;
  std::vector<Workspace::Candidate>& heap = workspace.heap_;
  const auto later = [](const auto& a, const auto& b) { return a.order > b.order; };
  const auto merge_at = [&](int32_t position) {
    if (position == absent || symbols[position].token == absent || symbols[position].next == absent)
      return Merge();
    return merges_[slot_of(symbols[position].token, symbols[symbols[position].next].token)];
  };
  const auto offer = [&](int32_t position) {
    const Merge found = merge_at(position);
    if (found.result == absent) return;
    heap.push_back({static_cast<uint64_t>(found.rank) << 32 | position, found.result});
    std::push_heap(heap.begin(), heap.end(), later);
  };

  heap.clear();
  for (int32_t position = 0; position < std::ssize(symbols); ++position) offer(position);
  while (!heap.empty()) {
    std::pop_heap(heap.begin(), heap.end(), later);
    const Workspace::Candidate candidate = heap.back();
    heap.pop_back();
    const auto position = static_cast<int32_t>(candidate.order);
    // Skip a stale candidate: an earlier merge may have consumed one of its two symbols.
    if (merge_at(position).result != candidate.result) continue;

    Workspace::Symbol& left = symbols[position];
    Workspace::Symbol& right = symbols[left.next];
    left.token = candidate.result;
    left.next = right.next;
    right.token = absent;
    if (left.next != absent) symbols[left.next].previous = position;
    offer(left.previous);
    offer(position);
  }
}

}  // namespace infer_dist::text
