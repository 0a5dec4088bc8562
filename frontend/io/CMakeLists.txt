target_sources(infer_dist_frontend PRIVATE
  form_gzip.cpp
  form_json_array.cpp
  form_wide_text.cpp
  input_decoder.cpp
  line_reader.cpp
  replace_file.cpp)
