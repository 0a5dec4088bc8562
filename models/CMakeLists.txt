infer_dist_library(models config.cpp decoder.cpp families.cpp gpt2.cpp llama.cpp rotary.cpp)
target_link_libraries(infer_dist_models PUBLIC infer_dist_core PRIVATE nlohmann_json::nlohmann_json)
