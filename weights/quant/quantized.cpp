#include "weights/quant/quantized.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/base/float_formats.h"
#include "weights/formats/identity.h"
#include "weights/formats/tiles.h"
#include "weights/loader/blocks.h"
#include "weights/quant/scales.h"

namespace infer_dist::weights {
namespace {

Documents with_quantization_config(Documents documents) {
  std::string& text = documents.at("config.json");
  auto config = nlohmann::ordered_json::parse(text);
  config["quantization_config"] = {
      {"quant_method", "fp8"}, {"fmt", "e4m3"}, {"activation_scheme", "dynamic"}};
  text = config.dump(2) + "\n";
  return documents;
}

class QuantizedCheckpoint final : public Checkpoint {
 public:
  QuantizedCheckpoint(const Checkpoint& source, std::span<const WeightPiece> pieces)
      : Checkpoint(source.path(), with_quantization_config(source.documents())), source_(source) {
    for (const WeightPiece& piece : pieces) {
      const TensorInfo& tensor = *source.find(piece.tensor);
      TensorInfo scales{tensor.name + StoredScales::suffix, DType::float32, tensor.shape};
      scales.shape.rbegin()[piece.transposed ? 1 : 0] = 1;
      origins_[tensor.name] = origins_[scales.name] = {&tensor, piece.transposed};
      add_tensor({tensor.name, DType::float8_e4m3, tensor.shape});
      add_tensor(scales);
    }
    for (const TensorInfo& tensor : source.tensors()) {
      if (!origins_.contains(tensor.name)) add_tensor(tensor);
    }
    for (const std::string& name : source.unsupported_tensors()) add_unsupported_tensor(name, "unknown");
  }

  std::string description() const override { return source_.description(); }
  std::string identity() const override { return identity_by_reading(*this); }

 private:
  struct Origin {
    const TensorInfo* tensor = nullptr;
    bool transposed = false;  // stored as [K, N]
  };

  void read_block(const TensorInfo& tensor, Range rows, Range columns,
                  std::byte* destination) const override {
    const auto found = origins_.find(tensor.name);
    if (found == origins_.end()) return source_.read(tensor, rows, columns, destination);
    const auto& [origin, transposed] = found->second;
    const Range outputs = transposed ? columns : rows;
    const Range wanted = transposed ? rows : columns;
    const int64_t inputs = transposed ? origin->rows() : origin->columns();
    // An output channel's scale depends on all of its inputs, so whole channels are read, a run of them at a
    // time. A run is whole tiles, since an HDF5 source reads and verifies a whole tile however little of it
    // is wanted.
    constexpr int64_t run_elements = 1 << 18;
    const int64_t run = round_up(ceil_div(run_elements, inputs), standard_tile_rows);
    std::vector<float> line(transposed ? inputs : 0);
    std::vector<uint8_t> narrow(wanted.size());
    for (int64_t first = outputs.begin / run * run; first < outputs.end; first += run) {
      const Range some = intersect({first, first + run}, outputs);
      const std::vector<float> values = transposed ? read_floats(source_, *origin, {0, inputs}, some)
                                                   : read_floats(source_, *origin, some, {0, inputs});
      for (int64_t index = 0; index < some.size(); ++index) {
        for (size_t input = 0; input < line.size(); ++input)
          line[input] = values[input * some.size() + index];
        const float* own = transposed ? line.data() : values.data() + index * inputs;
        const float scale = float8_scale(largest_magnitude_bits(own, inputs));
        const int64_t output = some.begin + index - outputs.begin;
        if (tensor.dtype == DType::float32) {
          std::memcpy(destination + output * sizeof scale, &scale, sizeof scale);
          continue;
        }
        quantize_elements(own + wanted.begin, scale, narrow.data(), wanted.size());
        const auto* bytes = reinterpret_cast<const std::byte*>(narrow.data());
        if (transposed) {
          copy_rows(bytes, 1, destination + output, outputs.size(), wanted.size(), 1);
        } else {
          std::copy_n(bytes, wanted.size(), destination + output * wanted.size());
        }
      }
    }
  }

  const Checkpoint& source_;
  std::map<std::string, Origin> origins_;  // by name, for the quantised tensors and their scales
};

}  // namespace

std::unique_ptr<Checkpoint> quantize_checkpoint(const Checkpoint& source,
                                                std::span<const WeightPiece> pieces) {
  return std::make_unique<QuantizedCheckpoint>(source, pieces);
}

}  // namespace infer_dist::weights
