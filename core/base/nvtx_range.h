#pragma once

namespace infer_dist {

// An NVTX range on the calling thread, which lasts for this object's lifetime. A profiler such as Nsight
// Systems shows it in the domain "infer_dist". Without a profiler it costs one pointer test, and in a build
// without CUDA it does nothing.
class NvtxRange {
 public:
  explicit NvtxRange(const char* name) { push(name); }
  NvtxRange(const NvtxRange&) = delete;
  NvtxRange& operator=(const NvtxRange&) = delete;
  ~NvtxRange() { pop(); }

 private:
  static void push(const char* name);
  static void pop();
};

}  // namespace infer_dist
