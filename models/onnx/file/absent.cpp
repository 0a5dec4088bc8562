// Replaces the reader of ONNX files in a build without protobuf.

#include "core/base/error.h"
#include "models/onnx/model.h"

namespace infer_dist::models {

OnnxModel parse_onnx(std::string_view, const std::optional<std::filesystem::path>&) {
  throw InputError("this build has no ONNX importer: configure it with -DINFER_DIST_ONNX=ON");
}

}  // namespace infer_dist::models
