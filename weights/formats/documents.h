#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>

namespace infer_dist::weights {

// A model's "documents": the small files of a Hugging Face repository that are downloaded and converted along
// with its weights.
constexpr auto document_names = std::to_array<std::string_view>(
    {"config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json",
     "special_tokens_map.json", "chat_template.jinja", "chat_template.json",
     "additional_chat_templates/tool_use.jinja", "added_tokens.json", "hf_quant_config.json"});

constexpr int64_t max_document_bytes = int64_t{256} << 20;

// The contents of each document, by file name.
using Documents = std::map<std::string, std::string, std::less<>>;

// Like std::filesystem::exists, but also true for a broken symlink. Such a link then gives an error, instead
// of passing for an optional file that is absent.
bool is_present(const std::filesystem::path& path);

// Throws an InputError if the path is missing, or is a pipe or a device, on which a read could block for
// ever.
void require_regular_file(const std::filesystem::path& path);

// Reads a whole file, which must be regular and have at most `max_document_bytes`.
std::string read_document(const std::filesystem::path& path);

// Reads those of `document_names` that are in `folder`. Only config.json is required.
Documents read_documents(const std::filesystem::path& folder);

}  // namespace infer_dist::weights
