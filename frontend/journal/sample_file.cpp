#include "frontend/journal/sample_file.h"

#include <algorithm>
#include <bit>
#include <utility>
#include <vector>

#include "frontend/io/replace_file.h"
#include "frontend/protocol/hash.h"

namespace infer_dist::frontend {
namespace {

static_assert(std::endian::native == std::endian::little && sizeof(TokenLogprob) == 8);

constexpr std::string_view samples_magic = "infer_dist samples ";
constexpr std::string_view samples_version = "1\n";
// A request with fewer tokens is not worth saving.
constexpr int64_t fewest_saved_tokens = 64;
// Limits the average write rate. Large files are saved less often, which bounds both the engine's pauses and
// the load on a shared file system.
constexpr int64_t saved_bytes_per_millisecond = 1000;

template <typename Value>
void put_value(std::string& bytes, const Value& value) {
  bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
}

// Returns zero if too few bytes are left.
template <typename Value>
Value take_value(std::string_view& bytes) {
  Value value{};
  if (bytes.size() >= sizeof value) bytes.copy(reinterpret_cast<char*>(&value), sizeof value);
  bytes.remove_prefix(std::min(bytes.size(), sizeof value));
  return value;
}

void put_tokens(std::string& bytes, const std::vector<engine::ScoredToken>& tokens, bool scored) {
  put_value(bytes, static_cast<uint32_t>(tokens.size()));
  for (const engine::ScoredToken& token : tokens) {
    put_value(bytes, token.token);
    if (!scored) continue;
    put_value(bytes, token.logprob);
    put_value(bytes, static_cast<uint8_t>(token.top.size()));
    for (const TokenLogprob& alternative : token.top) put_value(bytes, alternative);
  }
}

std::vector<engine::ScoredToken> take_tokens(std::string_view& bytes, bool scored) {
  std::vector<engine::ScoredToken> tokens;
  for (auto count = take_value<uint32_t>(bytes); count > 0 && !bytes.empty(); --count) {
    engine::ScoredToken& token =
        tokens.emplace_back(engine::ScoredToken{.token = take_value<int32_t>(bytes)});
    if (!scored) continue;
    token.logprob = take_value<float>(bytes);
    token.top.resize(take_value<uint8_t>(bytes));
    for (TokenLogprob& alternative : token.top) alternative = take_value<TokenLogprob>(bytes);
  }
  return tokens;
}

// The key that an entry must match to be restored. It includes the prompt's length, since truncation can
// depend on the size of the KV cache.
std::string entry_head(const RequestLabel& label, const Completion& completion) {
  std::string bytes;
  put_value(bytes, label.line);
  put_value(bytes, label.hash);
  put_value(bytes, static_cast<uint32_t>(completion.request().prompt.size()));
  return bytes;
}

// The format has no place for the ranks of `prompt_logprobs`, so such a request is not saved, and a resumed
// job runs it from the start.
bool can_be_saved(const Completion& completion) { return !completion.request().prompt_logprobs; }

std::string encode_entry(const RequestLabel& label, const Completion& completion) {
  const bool scored = completion.request().logprobs.has_value();
  std::string bytes = entry_head(label, completion);
  put_tokens(bytes, completion.prompt_scores(), scored);
  for (const Choice& choice : completion.choices()) {
    if (scored) {
      put_tokens(bytes, choice.scores, true);
    } else {
      put_value(bytes, static_cast<uint32_t>(choice.tokens.size()));
      for (const int32_t token : choice.tokens) put_value(bytes, token);
    }
  }
  for (const std::vector<engine::ScoredToken>& tokens : completion.waiting_choices())
    put_tokens(bytes, tokens, scored);
  return bytes;
}

void write_entries(const File& file, const std::vector<std::string>& entries) {
  std::string block = std::string(samples_magic).append(samples_version);
  int64_t written = 0;
  for (const std::string& entry : entries) {
    put_value<uint64_t>(block, entry.size());
    put_value(block, stable_hash(entry, 0));
    block += entry;
    if (block.size() < 1 << 20 && &entry != &entries.back()) continue;
    file.write_at(written, block.data(), std::ssize(block));
    written += std::ssize(block);
    block.clear();
  }
}

}  // namespace

SampleFile::SampleFile(std::filesystem::path path, std::filesystem::path journal, Lease& lease,
                       std::chrono::milliseconds interval)
    : path_(std::move(path)),
      temporary_(path_.string() + ".tmp"),
      journal_(std::move(journal)),
      lease_(lease),
      interval_(interval) {}

void SampleFile::load() {
  if (!path_exists(path_)) return;
  const std::string contents = read_file(path_);
  std::string_view bytes = contents;
  if (!bytes.starts_with(samples_magic)) return;
  bytes.remove_prefix(samples_magic.size());
  if (!bytes.starts_with(samples_version)) {
    throw InputError("{} has a later format than this program reads; remove it to generate its tokens again",
                     path_.string());
  }
  bytes.remove_prefix(samples_version.size());
  while (!bytes.empty()) {
    const auto size = take_value<uint64_t>(bytes);
    const auto checksum = take_value<uint64_t>(bytes);
    const std::string_view entry = bytes.substr(0, size);
    if (stable_hash(entry, 0) != checksum) return;
    std::string_view head = entry;
    loaded_.emplace(take_value<int64_t>(head), entry);
    bytes.remove_prefix(entry.size());
  }
}

int64_t SampleFile::restore(const RequestLabel& label, Completion& completion) {
  // Entries for earlier lines are no longer needed, since those lines have their results.
  loaded_.erase(loaded_.begin(), loaded_.lower_bound(label.line));
  const auto entry = loaded_.extract(label.line);
  if (!entry || !can_be_saved(completion)) return 0;
  const std::string head = entry_head(label, completion);
  std::string_view bytes = entry.mapped();
  if (!bytes.starts_with(head)) return 0;
  bytes.remove_prefix(head.size());

  const bool scored = completion.request().logprobs.has_value();
  std::vector<engine::ScoredToken> prompt_scores = take_tokens(bytes, scored);
  std::vector<std::vector<engine::ScoredToken>> choices;
  int64_t tokens = 0;
  while (!bytes.empty()) tokens += std::ssize(choices.emplace_back(take_tokens(bytes, scored)));
  completion.resume(std::move(prompt_scores), std::move(choices));
  return tokens;
}

bool SampleFile::due() {
  const std::chrono::milliseconds for_size(saved_bytes_ / saved_bytes_per_millisecond);
  if (held_ || Clock::now() - saved_at_ < std::max(interval_, for_size)) return false;
  if (writing_.valid() && writing_.wait_for(std::chrono::seconds(0)) != std::future_status::ready)
    return false;
  wait();
  return true;
}

void SampleFile::save(std::span<const Unfinished> requests) {
  if (held_) return;
  wait();
  std::vector<std::string> entries;
  for (const auto& [label, completion] : requests) {
    if (!can_be_saved(*completion)) continue;
    if (completion->completion_tokens() >= fewest_saved_tokens || !completion->waiting_choices().empty())
      entries.push_back(encode_entry(*label, *completion));
  }
  for (const auto& [line, entry] : loaded_) entries.push_back(entry);
  saved_at_ = Clock::now();
  saved_bytes_ = 0;
  for (const std::string& entry : entries) saved_bytes_ += std::ssize(entry);
  writing_ = std::async(std::launch::async, [this, entries = std::move(entries)] {
    lease_.check();
    if (entries.empty()) return remove_files();
    replace_file(path_, temporary_, existing_or(path_, journal_),
                 [&](const File& file) { write_entries(file, entries); });
  });
}

void SampleFile::wait() {
  if (writing_.valid()) writing_.get();
}

void SampleFile::remove() {
  wait();
  remove_files();
}

void SampleFile::remove_files() const {
  remove_if_present(path_);
  remove_if_present(temporary_);
}

}  // namespace infer_dist::frontend
