#include "models/quantization.h"

#include "core/ir/weight_spec.h"

namespace infer_dist {
namespace {

void require_text(const Config& config, const std::string& key, const std::string& wanted) {
  if (config.text(key, wanted) != wanted) config.refuse(key, "but only " + wanted + " is supported");
}

// 0 if it is absent.
int32_t read_scale_block(const Config& config, const std::string& key) {
  const std::vector<int32_t> sizes = config.indices(key);
  if (sizes.empty()) return 0;
  if (sizes != std::vector{published_scale_block, published_scale_block})
    config.refuse(key, "but only blocks of 128 by 128 are supported");
  return published_scale_block;
}

Config read_float8_scheme(const Config& group, const std::string& key) {
  const std::optional<Config> scheme = group.object(key);
  if (!scheme) group.refuse(key, "but only models with FP8 weights and activations are supported");
  if (scheme->text("type", "int") != "float") scheme->refuse("type", "but only float is supported");
  if (scheme->count("num_bits", 8) != 8) scheme->refuse("num_bits", "but only 8 is supported");
  if (!scheme->flag("symmetric", true)) scheme->refuse("symmetric", "but zero points are not supported");
  return *scheme;
}

QuantizationSpec read_compressed_tensors(const Config& config) {
  const std::string format = config.text("format");
  if (format != "float-quantized" && format != "naive-quantized")
    config.refuse("format", "but only float-quantized is supported");
  if (const auto sparsity = config.object("sparsity_config")) require_text(*sparsity, "format", "dense");
  if (config.object("transform_config")) config.refuse("transform_config", "which is not supported");
  const std::optional<Config> groups = config.object("config_groups");
  if (!groups) config.refuse("config_groups", "but must say what is quantized");

  QuantizationSpec spec;
  for (const std::string& name : groups->keys()) {
    const std::optional<Config> group = groups->object(name);
    if (!group) groups->refuse(name, "but must say what is quantized");
    const Config weights = read_float8_scheme(*group, "weights");
    read_float8_scheme(*group, "input_activations");
    const std::string strategy = weights.text("strategy");
    if (strategy == "block") {
      spec.block = read_scale_block(weights, "block_structure");
    } else if (strategy != "tensor" && strategy != "channel") {
      weights.refuse("strategy", "but only tensor, channel and block are supported");
    }
  }
  return spec;
}

}  // namespace

std::optional<QuantizationSpec> read_quantization(const Config& config) {
  const std::optional<Config> given = config.object("quantization_config");
  if (!given) return std::nullopt;
  const std::string method = given->text("quant_method");
  if (method == "compressed-tensors") return read_compressed_tensors(*given);
  if (method != "fp8")
    given->refuse("quant_method", "which is not supported; these are: fp8, compressed-tensors");
  require_text(*given, "fmt", "e4m3");
  return QuantizationSpec{read_scale_block(*given, "weight_block_size")};
}

std::optional<QuantizationSpec> read_modelopt_quantization(const Config& file) {
  const Config settings = file.object("quantization").value_or(file);
  if (settings.is_null("quant_algo")) return std::nullopt;  // only its KV cache was calibrated
  const std::string algorithm = settings.text("quant_algo");
  if (algorithm != "FP8" && algorithm != "FP8_PER_CHANNEL_PER_TOKEN")
    settings.refuse("quant_algo", "which is not supported; these are: FP8, FP8_PER_CHANNEL_PER_TOKEN");
  return QuantizationSpec{};
}

}  // namespace infer_dist
