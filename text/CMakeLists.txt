infer_dist_library(text
  stop_matcher.cpp
  utf8.cpp)
target_link_libraries(infer_dist_text PUBLIC infer_dist_core)
