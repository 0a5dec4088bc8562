#include "frontend/job/job_input.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/base/error.h"
#include "frontend/io/input_paths.h"
#include "frontend/io/replace_file.h"
#include "frontend/protocol/hash.h"
#include "frontend/table/table.h"

namespace infer_dist::frontend {

JobInput::JobInput(std::span<const std::filesystem::path> paths, const InputOptions& options)
    : limit_(options.limit) {
  const std::vector<std::filesystem::path> files = expand_inputs(paths, options.output);
  if (files.empty()) throw Error("a job needs an input");
  allow_descriptors(std::ssize(files));
  if (options.table.row_template.empty()) {
    for (const std::filesystem::path& path : files) parts_.emplace_back(path);
    return;
  }
  table_ = std::make_unique<const Table>(files, options);
  for (const TableFile& file : table_->files())
    parts_.emplace_back(file.source.path, file.source.name,
                        [this, &file] { return table_->request_lines(file); });
}

JobInput::~JobInput() = default;

bool JobInput::at_end() const {
  return !line_ &&
         (digest_.requests >= limit_ || (current_ + 1 == parts_.size() && parts_.back().reader.at_end()));
}

const InputLine* JobInput::peek(std::chrono::milliseconds timeout) {
  if (digest_.requests >= limit_) return nullptr;
  while (!line_) {
    auto& [reader, known_lines] = parts_[current_];
    const bool is_last = current_ + 1 == parts_.size();
    const InputLine* line = reader.peek(timeout);
    if (!is_last && known_lines &&
        (reader.at_end() ? reader.lines() != *known_lines : reader.lines() > *known_lines))
      reader.fail_as_changed();
    if (line != nullptr) {
      line_ = *line;
      line_->number += lines_before_;
      line_->position = digest_.requests;
    } else if (is_last || !reader.at_end()) {
      return nullptr;
    } else {
      known_lines = reader.lines();
      lines_before_ += reader.lines();
      ++current_;
    }
  }
  return &*line_;
}

void JobInput::pop() {
  const bool torn = line_->unterminated && !nlohmann::json::accept(line_->text);
  hash_before_torn_line_ = torn ? std::optional(digest_.hash) : std::nullopt;
  digest_.add(*line_);
  line_.reset();
  if (!only_request_) parts_[current_].reader.pop();
  only_request_.reset();
}

InputHashes JobInput::hashes() const {
  return {hash_text(digest_.hash), hash_before_torn_line_ ? hash_text(*hash_before_torn_line_) : ""};
}

std::string JobInput::place_in_file() const {
  if (parts_.size() == 1 || only_request_) return {};
  return fmt::format(" ({} {} of {})", table_ ? "row" : "line", line_->number - lines_before_,
                     parts_[current_].reader.name());
}

bool JobInput::can_rewind() const {
  return std::ranges::all_of(parts_, [](const Part& part) { return part.reader.can_rewind(); });
}

void JobInput::rewind() {
  for (Part& part : parts_) part.reader.rewind();
  current_ = 0;
  lines_before_ = 0;
  digest_ = {};
  hash_before_torn_line_.reset();
  line_.reset();
}

void JobInput::spool_pipes(const std::filesystem::path& path) {
  for (Part& part : parts_) {
    if (!part.reader.can_rewind()) part.reader.spool(make_scratch_file(path));
  }
}

void JobInput::check_formats() {
  if (table_) return;
  // Long enough for a pipe's thread to hand over the data that is already there.
  constexpr std::chrono::milliseconds timeout{20};
  for (Part& part : parts_) {
    part.reader.peek(timeout);
    if (part.reader.can_rewind()) part.reader.rewind();
  }
}

void JobInput::read_files() {
  for (auto& [reader, known_lines] : parts_) {
    if (!reader.can_rewind()) continue;
    while (reader.peek(LineReader::wait_forever) != nullptr) reader.pop();
    known_lines = reader.lines();
    reader.rewind();
  }
}

bool JobInput::has_at_most_one_request() {
  if (peek(LineReader::wait_forever) == nullptr || limit_ == 1) return true;
  InputLine first = *line_;
  first.text = only_request_.emplace(first.text);
  parts_[current_].reader.pop();
  line_.reset();
  if (peek(LineReader::wait_forever) != nullptr) return false;
  line_ = first;
  return true;
}

void JobInput::require_unchanged() {
  for (Part& part : parts_) part.reader.require_unchanged();
}

std::chrono::steady_clock::time_point JobInput::pipe_end() const {
  std::chrono::steady_clock::time_point latest;
  if (table_) latest = table_->pipe_end();
  for (const Part& part : parts_) latest = std::max(latest, part.reader.pipe_end());
  return latest;
}

const std::string* JobInput::name_of(const std::filesystem::path& path) const {
  for (const Part& part : parts_) {
    if (part.reader.can_rewind() && part.reader.is_same_file(path)) return &part.reader.name();
  }
  return nullptr;
}

std::string JobInput::names() const {
  std::string text;
  for (const Part& part : parts_) text += (text.empty() ? "" : ", ") + part.reader.name();
  return text;
}

}  // namespace infer_dist::frontend
