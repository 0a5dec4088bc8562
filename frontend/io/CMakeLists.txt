target_sources(infer_dist_frontend PRIVATE
  byte_stream.cpp
  compression.cpp
  foreign_forms.cpp
  form_gzip.cpp
  form_json_values.cpp
  form_wide_text.cpp
  input_decoder.cpp
  line_reader.cpp
  replace_file.cpp)
