#include "runtime/model_files.h"

#include <algorithm>

#include "core/base/format.h"
#include "core/base/nvtx_range.h"
#include "core/passes/quantize.h"
#include "dist/agreement.h"
#include "dist/world.h"
#include "models/decoder.h"
#include "runtime/log.h"
#include "text/tokenizer/tokenizer.h"
#include "text/utf8.h"
#include "weights/hub/hub.h"
#include "weights/loader/loader.h"
#include "weights/loader/random_weights.h"
#include "weights/loader/unused_tensors.h"
#include "weights/quant/quantized.h"

namespace infer_dist::runtime {
namespace {

// A path is shortened to the model's folder or file name, so that results do not reveal where it is stored.
std::string display_name(const std::string& given) {
  std::error_code error;
  std::filesystem::path path = std::filesystem::canonical(given, error);
  if (error) return given;
  if (std::filesystem::is_regular_file(path, error) &&
      (path.filename() == "model.h5" || path.filename() == "config.json")) {
    path = path.parent_path();
  }
  return text::repair_utf8(path.filename().string());
}

ModelFiles read_model(const ModelConfig& wanted, const std::filesystem::path& path) {
  ModelFiles model{wanted.name, display_name(wanted.name),
                   wanted.random_weights || wanted.skip_weights ? weights::open_documents_only(path)
                                                                : weights::open_checkpoint(path)};
  const std::optional<std::string> config = model.checkpoint->document("config.json");
  if (!config) throw InputError("{} has no config.json", path.string());
  try {
    model.spec =
        models::read_model_spec(*config, model.checkpoint->document("hf_quant_config.json").value_or(""));
  } catch (const InputError& error) {
    throw InputError("{}: {}", path.string(), error.what());
  }

  // A hub name resolves to a snapshot's folder, which is named after its commit.
  if (path != wanted.name) model.hub_commit = path.filename();
  if (wanted.skip_weights && !wanted.random_weights) return model;

  std::optional<QuantScheme>& quantization = model.spec.quantization;
  // A quantised checkpoint needs no quantising while it loads. The exception is random weights, which are
  // generated unquantised even if config.json names a quantisation scheme.
  const bool quantize = quantization ? wanted.random_weights : wanted.quantize;
  Graph graph = models::build_decoder(model.spec, {.context_length = 1}, model.checkpoint.get()).graph;
  if (wanted.random_weights)
    model.random_weights = weights::make_random_weights(*model.checkpoint, models::tensors_of(graph));
  if (std::optional<std::string> warning =
          weights::describe_unused_tensors(*model.checkpoint, models::tensors_of(graph)))
    model.spec.warnings.push_back(std::move(*warning));
  quantize_linears(graph);
  weights::check_weights(model.weights(), models::weights_of(graph));
  if (quantize) {
    model.quantized = weights::quantize_checkpoint(model.weights(), models::layer_matrices_of(graph));
    if (!quantization) quantization.emplace();
  }
  return model;
}

// The same path can hold different files on different nodes. If all ranks see the very same files, as on a
// shared file system, their cheap fingerprints match. Otherwise one rank per copy hashes its contents.
void require_same_model(Communicator& world, const std::filesystem::path& path,
                        const weights::Checkpoint& checkpoint) {
  if (world.size() == 1) return;
  std::string fingerprint;
  dist::run_together(world, [&] { fingerprint = checkpoint.fingerprint(); });
  const std::vector<std::string> copies = dist::gather_texts(world, fingerprint);
  if (std::ranges::count(copies, fingerprint) == world.size()) return;
  const bool first_here = std::ranges::find(copies, fingerprint) - copies.begin() == world.rank();
  std::string identity;
  dist::run_together(world, [&] {
    if (first_here) identity = checkpoint.identity();
  });
  std::error_code ignored;
  const std::string place = dist::host_name() + ':' + std::filesystem::canonical(path, ignored).string();
  const std::string first_place = dist::broadcast_text(world, place, 0);
  const std::string expected = dist::broadcast_text(world, identity, 0);
  dist::run_together(world, [&] {
    if (first_here && identity != expected)
      throw InputError("the model at {} is not the one that rank 0 has at {}", place, first_place);
  });
}

ModelFiles open_one_model(Communicator& world, const ModelConfig& wanted) {
  const auto resolve = [&](bool download) {
    return weights::resolve_model(wanted.name, {.weights = !wanted.random_weights && !wanted.skip_weights,
                                                .download = download,
                                                .progress = stderr,
                                                .revision = wanted.revision});
  };
  std::filesystem::path path;
  dist::run_on_first(world, [&] { path = resolve(true); });
  ModelFiles model;
  dist::run_together(world, [&] {
    if (world.rank() != 0) path = resolve(false);
    model = read_model(wanted, path);
  });
  require_same_model(world, path, *model.checkpoint);
  if (world.rank() == 0) {
    for (const std::string& warning : model.spec.warnings)
      say(fmt::format("warning: {}: {}", quote(model.name), warning));
  }
  return model;
}

}  // namespace

void require_same_tokens(const ModelFiles& model, const ModelFiles& related, std::string_view role) {
  const std::string ours = model.checkpoint->document("tokenizer.json").value_or("");
  const std::string theirs = related.checkpoint->document("tokenizer.json").value_or("");
  if (ours.empty() || theirs.empty() || ours == theirs) return;
  const text::Tokenizer tokenizer(ours);
  const text::Tokenizer other(theirs);
  for (int32_t token = 0; token < std::min(tokenizer.size(), other.size()); ++token) {
    if (tokenizer.is_special(token) || other.is_special(token)) continue;
    if (tokenizer.token_bytes(token) == other.token_bytes(token)) continue;
    throw InputError("{} needs the model's tokenizer, but token {} is {} in {} and {} in {}", role, token,
                     quote(text::repair_utf8(tokenizer.token_bytes(token))), quote(model.name),
                     quote(text::repair_utf8(other.token_bytes(token))), quote(related.name));
  }
}

std::optional<std::string> ModelFiles::tokenizer_document(std::string_view file) const {
  if (!other_tokenizer) return checkpoint->document(file);
  const auto found = other_tokenizer->documents.find(file);
  return found == other_tokenizer->documents.end() ? std::nullopt : std::optional(found->second);
}

ModelFiles open_model(Communicator& world, const ModelConfig& config,
                      const std::optional<SpeculativeConfig>& speculation) {
  const NvtxRange range("open model");
  // The tokenizer comes first, so that a wrong one is refused before the weights are downloaded.
  std::optional<TokenizerFiles> other_tokenizer = open_other_tokenizer(world, config);
  ModelFiles model = open_one_model(world, config);
  model.other_tokenizer = std::move(other_tokenizer);
  if (!speculation || speculation->model.empty()) return model;
  // --quantization does not apply to the draft model.
  const ModelConfig draft{.name = speculation->model, .random_weights = config.random_weights};
  model.draft = std::make_unique<ModelFiles>(open_one_model(world, draft));
  if (!config.random_weights)
    dist::run_on_first(world, [&] { require_same_tokens(model, *model.draft, "the draft model"); });
  return model;
}

}  // namespace infer_dist::runtime
