infer_dist_library(models
  cache_layout.cpp config.cpp decoder.cpp experts.cpp families.cpp parts.cpp quantization.cpp rotary.cpp
  architectures.cpp bloom.cpp gemma.cpp gpt2.cpp llama.cpp mistral.cpp phi3.cpp qwen.cpp)
target_link_libraries(infer_dist_models PUBLIC infer_dist_core PRIVATE nlohmann_json::nlohmann_json)
