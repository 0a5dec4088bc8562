#pragma once

#include <gmock/gmock.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <future>
#include <nlohmann/json.hpp>
#include <sstream>
#include <string>
#include <vector>

#include "core/base/file.h"
#include "frontend/job/batch_job.h"
#include "tests/frontend/scripted_generator.h"
#include "tests/support/errors.h"
#include "tests/support/scratch_folder.h"
#include "text/tokenizer/tokenizer.h"
#include "text/utf8.h"

namespace infer_dist::frontend {

using Json = nlohmann::json;
using testing::ElementsAre;
using testing::HasSubstr;

// Ids below 256 are bytes. The model's vocabulary has a few more ids than the tokenizer.
constexpr int32_t token_ab = 256;
constexpr int32_t token_bos = 257;  // "<s>", which the tokenizer adds
constexpr int32_t token_eos = 258;  // "</s>"

// A byte-level tokenizer. The tokens in `added` get the ids after token_eos.
inline text::Tokenizer byte_tokenizer(const std::vector<std::string>& added = {}, bool special = false) {
  Json file = Json::parse(R"({
    "added_tokens": [
      {"id": 257, "content": "<s>", "special": true, "normalized": false, "single_word": false,
       "lstrip": false, "rstrip": false},
      {"id": 258, "content": "</s>", "special": true, "normalized": false, "single_word": false,
       "lstrip": false, "rstrip": false}],
    "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true, "use_regex": false},
    "post_processor": {"type": "TemplateProcessing",
      "single": [{"SpecialToken": {"id": "<s>", "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}}],
      "pair": [], "special_tokens": {"<s>": {"id": "<s>", "ids": [257], "tokens": ["<s>"]}}},
    "decoder": {"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true, "use_regex": false},
    "model": {"type": "BPE", "vocab": {"ab": 256}, "merges": ["a b"]}})");
  for (const std::string& content : added) {
    Json token = file["added_tokens"].back();
    token.update({{"id", token["id"].get<int>() + 1}, {"content", content}, {"special", special}});
    file["added_tokens"].push_back(token);
  }
  char32_t stand_in = 256;
  for (char32_t byte = 0; byte < 256; ++byte) {
    const bool printable = (byte > 32 && byte < 127) || (byte > 160 && byte != 173);
    std::string spelling;
    text::append_utf8(spelling, printable ? byte : stand_in++);
    file["model"]["vocab"][spelling] = static_cast<int>(byte);
  }
  return text::Tokenizer(file.dump());
}

inline std::vector<int32_t> byte_tokens(std::string_view text) {
  std::vector<int32_t> tokens;
  for (const char byte : text) tokens.push_back(static_cast<unsigned char>(byte));
  return tokens;
}

inline void write_text(const std::filesystem::path& path, std::string_view text) {
  std::ofstream(path, std::ios::binary) << text;
}

inline std::vector<Json> parse_lines(const std::string& text) {
  std::vector<Json> values;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) values.push_back(Json::parse(line));
  return values;
}

// "ok", or the error's code, for each result.
inline std::vector<std::string> outcomes(const std::vector<Json>& results) {
  std::vector<std::string> codes;
  codes.reserve(results.size());
  for (const Json& result : results)
    codes.push_back(result.at("error").is_null() ? "ok" : result["error"]["code"]);
  return codes;
}

// A FILE that keeps what has been flushed to it.
class CapturedStream {
 public:
  CapturedStream() : file_(open_memstream(&data_, &size_)) {}
  CapturedStream(const CapturedStream&) = delete;
  CapturedStream& operator=(const CapturedStream&) = delete;
  ~CapturedStream() {
    std::fclose(file_);
    std::free(data_);
  }

  std::FILE* file() const { return file_; }
  std::string text() const { return size_ == 0 ? std::string() : std::string(data_, size_); }

 private:
  char* data_ = nullptr;
  size_t size_ = 0;
  std::FILE* file_;
};

inline std::shared_future<std::string> ready_hash(const std::string& hash) {
  std::promise<std::string> promise;
  promise.set_value(hash);
  return promise.get_future();
}

class JobFixture : public testing::Test {
 protected:
  JobFixture() { setenv("SOURCE_DATE_EPOCH", "1700000000", 1); }
  ~JobFixture() override { unsetenv("SOURCE_DATE_EPOCH"); }

  JobCounts run_job() { return BatchJob(options).run(context, generator); }

  // Runs a new job on `input`, and returns its output.
  std::string run_text(std::string_view input) {
    write_text(input_path, input);
    JobOptions afresh = options;
    afresh.overwrite = true;
    BatchJob(afresh).run(context, generator);
    return read_file(options.output);
  }
  std::vector<Json> run_lines(std::string_view input) { return parse_lines(run_text(input)); }

  Json body_for(std::string_view request) {
    const Json result = run_lines(request).at(0);
    EXPECT_EQ(result.at("error"), nullptr);
    return result.at("response").at("body");
  }
  Json choice_for(std::string_view request) { return body_for(request).at("choices").at(0); }

  ScratchFolder folder;
  text::Tokenizer tokenizer = byte_tokenizer();
  ModelContext context{.model_name = "tiny",
                       .tokenizer = &tokenizer,
                       .defaults = resolve_defaults({.max_tokens = 4}, ""),
                       .end_of_sequence_ids = {token_eos}};
  ScriptedGenerator generator;
  CapturedStream stream;
  CapturedStream log;
  const std::filesystem::path input_path = folder / "requests.jsonl";
  JobOptions options{.inputs = {input_path},
                     .output = folder / "results.jsonl",
                     .identity = {"0.1.0", "cpu", {{"dtype", "float32"}}},
                     .model = {ready_hash("model-hash")},
                     .stream = stream.file(),
                     .log = log.file()};
};

}  // namespace infer_dist::frontend
