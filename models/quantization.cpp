#include "models/quantization.h"

#include <array>
#include <string_view>

namespace infer_dist::models {
namespace {

void require_text(const Config& config, const std::string& key, const std::string& wanted) {
  if (config.text(key, wanted) != wanted) config.refuse(key, "but only " + wanted + " is supported");
}

// Reads a block shape such as [128, 128], and returns its size along K. Returns 0 if the key is absent.
int32_t read_scale_block(const Config& config, const std::string& key) {
  const std::vector<int32_t> sizes = config.indices(key);
  if (sizes.empty()) return 0;
  if (sizes != std::vector{fp8_block_size, fp8_block_size})
    config.refuse(key, "but only blocks of 128 by 128 are supported");
  return fp8_block_size;
}

// Reads the quantisation settings of the weights or of the activations in a compressed-tensors config group,
// and checks that they describe symmetric FP8.
Config read_float8_arguments(const Config& group, const std::string& key) {
  const std::optional<Config> scheme = group.object(key);
  if (!scheme) group.refuse(key, "but only models with FP8 weights and activations are supported");
  if (scheme->text("type", "int") != "float") scheme->refuse("type", "but only float is supported");
  if (scheme->count("num_bits", 8) != 8) scheme->refuse("num_bits", "but only 8 is supported");
  if (!scheme->flag("symmetric", true)) scheme->refuse("symmetric", "but zero points are not supported");
  return *scheme;
}

QuantScheme read_compressed_tensors(const Config& config) {
  const std::string format = config.text("format");
  if (format != "float-quantized" && format != "naive-quantized")
    config.refuse("format", "but only float-quantized is supported");
  if (const auto sparsity = config.object("sparsity_config")) require_text(*sparsity, "format", "dense");
  if (config.object("transform_config")) config.refuse("transform_config", "which is not supported");
  const std::optional<Config> groups = config.object("config_groups");
  if (!groups) config.refuse("config_groups", "but must say what is quantized");

  QuantScheme scheme;
  for (const std::string& name : groups->keys()) {
    const std::optional<Config> group = groups->object(name);
    if (!group) groups->refuse(name, "but must say what is quantized");
    const Config weights = read_float8_arguments(*group, "weights");
    read_float8_arguments(*group, "input_activations");
    const std::string strategy = weights.text("strategy");
    if (strategy == "block") {
      scheme.group = read_scale_block(weights, "block_structure");
    } else if (strategy != "tensor" && strategy != "channel") {
      weights.refuse("strategy", "but only tensor, channel and block are supported");
    }
  }
  return scheme;
}

// The format of transformers' and vLLM's own FP8 quantisers, and of DeepSeek's checkpoints.
QuantScheme read_fp8(const Config& config) {
  require_text(config, "fmt", "e4m3");
  return {.group = read_scale_block(config, "weight_block_size")};
}

struct QuantImporter {
  std::string_view method;  // config.json's quant_method
  QuantScheme (*read)(const Config&);
};

constexpr std::array<QuantImporter, 2> importers = {
    {{"fp8", read_fp8}, {"compressed-tensors", read_compressed_tensors}}};

}  // namespace

std::optional<QuantScheme> read_quantization(const Config& config) {
  const std::optional<Config> given = config.object("quantization_config");
  if (!given) return std::nullopt;
  // Older versions of ModelOpt name no method, and repeat the settings of hf_quant_config.json here.
  if (!given->has("quant_method") && given->has("quant_algo")) return read_modelopt_quantization(*given);
  const std::string method = given->text("quant_method");
  std::string known;
  for (const QuantImporter& importer : importers) {
    if (importer.method == method) return importer.read(*given);
    known.append(known.empty() ? "" : ", ").append(importer.method);
  }
  given->refuse("quant_method", "which is not supported; these are: " + known);
}

std::optional<QuantScheme> read_modelopt_quantization(const Config& file) {
  const Config settings = file.object("quantization").value_or(file);
  if (settings.is_null("quant_algo")) return std::nullopt;  // only its KV cache was calibrated
  const std::string algorithm = settings.text("quant_algo");
  if (algorithm != "FP8" && algorithm != "FP8_PER_CHANNEL_PER_TOKEN")
    settings.refuse("quant_algo", "which is not supported; these are: FP8, FP8_PER_CHANNEL_PER_TOKEN");
  return QuantScheme{};
}

std::optional<QuantScheme> scheme_of_tensor(const TensorInfo& tensor,
                                            const std::optional<QuantScheme>& declared) {
  const QuantScheme scheme = declared.value_or(QuantScheme{});
  return tensor.dtype == scheme.element ? std::optional(scheme) : std::nullopt;
}

}  // namespace infer_dist::models
