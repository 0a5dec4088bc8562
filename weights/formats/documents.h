#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>

namespace infer_dist {

// The files of a Hugging Face model, besides its weights, that are downloaded and converted.
constexpr auto document_names = std::to_array<std::string_view>(
    {"config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json",
     "special_tokens_map.json", "chat_template.jinja", "chat_template.json", "added_tokens.json",
     "hf_quant_config.json"});

constexpr int64_t max_document_bytes = int64_t{256} << 20;

// Contents by name.
using Documents = std::map<std::string, std::string, std::less<>>;

// True for a broken link too, so that it is reported rather than taken for a file that was left out.
bool is_present(const std::filesystem::path& path);

// Refuses what is missing, and pipes and devices, where a read could wait for ever.
void require_regular_file(const std::filesystem::path& path);

// A regular file of at most `max_document_bytes`.
std::string read_document(const std::filesystem::path& path);

// Those of `document_names` that are in `folder`. config.json has to be.
Documents read_documents(const std::filesystem::path& folder);

}  // namespace infer_dist
