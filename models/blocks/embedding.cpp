#include "models/blocks/embedding.h"

#include "core/ops/elementwise.h"
#include "core/ops/gather.h"
#include "core/ops/linear.h"
#include "models/blocks/builder.h"

namespace infer_dist::models {
namespace {

ValueId token_table(DecoderBuilder& builder, int64_t hidden_size) {
  return builder.table(builder.stored_name(builder.naming().embedding), builder.spec().vocabulary,
                       hidden_size, Axis{});
}

ValueId head_weight(DecoderBuilder& builder, int64_t hidden_size, bool tied) {
  const std::string& module = builder.naming().head;
  const std::string tensor = module + ".weight";
  // A stored LM head is used even if the config says that it is tied. transformers does so if it differs from
  // the embedding, and if the two are equal the result is the same.
  if (tied && !builder.is_stored(tensor)) return token_table(builder, hidden_size);
  const int64_t rows = builder.spec().vocabulary;
  return builder.graph().add_weight(
      module, builder.gemm_weight(rows, hidden_size, {whole_tensor(tensor, rows, hidden_size)}), Axis{});
}

}  // namespace

ModelBlock token_embedding(int32_t hidden_size) {
  return [=](DecoderBuilder& builder, ValueId token_ids) {
    return builder.graph().apply("embedding", op::Embedding{builder.settings().activations},
                                 {token_ids, token_table(builder, hidden_size)});
  };
}

ModelBlock position_embedding(std::string module) {
  return [module = std::move(module)](DecoderBuilder& builder, ValueId x) {
    const ValueId table =
        builder.table(builder.stored_name(module), builder.spec().max_positions, builder.width_of(x), {});
    const ValueId learned = builder.apply("positions", op::Embedding{builder.settings().activations},
                                          {builder.positions(), table});
    return builder.apply("add", op::Add{}, {x, learned});
  };
}

ModelBlock lm_head(bool tied) {
  return [=](DecoderBuilder& builder, ValueId x) {
    return builder.graph().apply("head", op::Linear{DType::float32},
                                 {x, head_weight(builder, builder.width_of(x), tied)});
  };
}

}  // namespace infer_dist::models
