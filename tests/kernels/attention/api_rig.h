#pragma once

#include <cmath>
#include <vector>

#include "infer_dist/attention.h"
#include "tests/support/backends.h"
#include "tests/support/errors.h"

namespace infer_dist::kernels {

constexpr AttentionSpec small_spec{.query_heads = 4,
                                   .kv_heads = 2,
                                   .head_size = 64,
                                   .query_dtype = DType::float16,
                                   .kv_dtype = DType::float16};

inline AttentionSpec paged_spec(int32_t page_size, AttentionMask mask = {}) {
  AttentionSpec spec = small_spec;
  spec.page_size = page_size;
  spec.mask = mask;
  return spec;
}

template <typename... Parts>
auto refused_with(const Parts&... parts) {
  return throws_naming<InputError>(parts...);
}

inline std::vector<BackendCase> api_devices() {
  return {{"Cpu", DType::float16, supported_instruction_sets().front()}, {"Cuda", DType::float16}};
}

// A fixture for tests of the public API, which makes dense tensors on one device.
class ApiTest : public BackendTest {
 protected:
  void SetUp() override {
    BackendTest::SetUp();
    if (IsSkipped()) return;
    backend = GetParam().make({}, 1);
    if (GetParam().is_cpu()) return;
    device = AttentionDevice::gpu();
    stream = static_cast<CudaBackend&>(*backend).stream();
  }

  TensorView zeros(DType dtype, std::initializer_list<int64_t> shape) {
    TensorView view = dense_view(nullptr, dtype, shape);
    const std::vector<std::byte> bytes(elements_of(view) * size_of(dtype));
    view.data = buffers_.emplace_back(backend->allocate(std::ssize(bytes))).get();
    backend->write(view.data, bytes.data(), std::ssize(bytes));
    return view;
  }

  TensorView halves(std::initializer_list<int64_t> shape) { return zeros(DType::float16, shape); }
  TensorView floats(std::initializer_list<int64_t> shape) { return zeros(DType::float32, shape); }

  TensorView integers(std::initializer_list<int64_t> shape, const std::vector<int32_t>& values) {
    const TensorView view = zeros(DType::int32, shape);
    backend->write(view.data, values.data(), std::ssize(values) * size_of(view.dtype));
    return view;
  }

  // Sets every element of token t to first + t / 64. Tokens are numbered across the first two axes.
  void number_tokens(const TensorView& view, float first = 0) {
    std::vector<float> values(elements_of(view));
    for (int64_t index = 0; index < std::ssize(values); ++index) {
      const int64_t token = index / view.strides[1];
      values[index] = first + static_cast<float>(token) / 64;
    }
    std::vector<std::byte> bytes(values.size() * size_of(view.dtype));
    convert_elements(values.data(), DType::float32, bytes.data(), view.dtype, std::ssize(values));
    backend->write(view.data, bytes.data(), std::ssize(bytes));
  }

  // Waits for the stream, and returns the last element of a token. Tokens are numbered across the first two
  // axes.
  float token_of(const TensorView& view, int64_t token) {
    const auto done = backend->make_event();
    done->record();
    done->wait();
    const int64_t size = size_of(view.dtype);
    std::byte stored[sizeof(float)];
    backend->read(stored, static_cast<std::byte*>(view.data) + ((token + 1) * view.strides[1] - 1) * size,
                  size);
    float value = NAN;
    convert_elements(stored, view.dtype, &value, DType::float32, 1);
    return value;
  }

  // Tensors with zero queries, which weigh all keys equally. A row's output is then the mean of the numbered
  // values that it sees.
  AttentionTensors averaging(int64_t entries, int64_t tokens, int64_t cache_entries, int64_t cache_tokens) {
    const AttentionTensors tensors{
        .q = halves({entries, tokens, 4, 64}),
        .cache = {halves({cache_entries, cache_tokens, 2, 64}), halves({cache_entries, cache_tokens, 2, 64})},
        .out = halves({entries, tokens, 4, 64})};
    number_tokens(tensors.cache.v);
    return tensors;
  }

  // Matches the mean of the numbered tokens [begin, end).
  static auto is_mean(int64_t begin, int64_t end) {
    const float mean = static_cast<float>(begin + end - 1) / 128;
    return testing::FloatNear(mean, mean / 1024);
  }

  std::unique_ptr<Backend> backend;
  AttentionDevice device = AttentionDevice::cpu(2);
  void* stream = nullptr;

 private:
  static int64_t elements_of(const TensorView& dense) { return dense.shape[0] * dense.strides[0]; }

  std::vector<Buffer> buffers_;
};

}  // namespace infer_dist::kernels
