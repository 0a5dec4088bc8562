#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

// What the flag parser knows about vLLM's command line: its other spellings of our flags, and the flags that
// only it has. docs/guides/move-from-vllm.md describes the rules.

namespace infer_dist::runtime {

// Rewrites a short name such as "-tp", or a negation such as "--no-enforce-eager". Returns others unchanged.
// The result may have a value, as in "--enforce-eager=false".
std::string own_flag_name(const std::string& flag);

// Rewrites vLLM's value for one of our flags, such as "half" for --dtype. Returns others unchanged. If we
// have no exact counterpart, a line is added to `notes`.
std::string own_flag_value(std::string_view flag, const std::string& value, std::vector<std::string>& notes);

// A flag of vLLM that we do not have. It is either ignored or refused.
struct VllmFlag {
  enum class Values { none, one, several };

  std::string name;
  Values values = Values::none;
  bool ignored = false;
  // If not empty, an ignored flag is refused with any other value. Separated by '|'.
  std::string_view harmless_values;
  std::string_view reason;

  // Returns the note for an ignored flag, and throws an InputError for a refused one. Neither repeats
  // `value`, which may be a secret.
  std::string note_or_refuse(std::string_view value) const;
};

std::vector<VllmFlag> vllm_flags();
// Also finds the forms "--no-FLAG", "--FLAG.key" and "-O3".
std::optional<VllmFlag> find_vllm_flag(const std::string& flag);

}  // namespace infer_dist::runtime
