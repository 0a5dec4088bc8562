infer_dist_library(frontend
  batch_job.cpp
  completion.cpp
  completion_body.cpp
  completion_pool.cpp
  defaults.cpp
  fields.cpp
  hash.cpp
  id_set.cpp
  job_counts.cpp
  job_files.cpp
  job_record.cpp
  job_runner.cpp
  journal.cpp
  json_text.cpp
  line_reader.cpp
  ordered_stream.cpp
  prompt_job.cpp
  replace_file.cpp
  request.cpp
  request_line.cpp
  request_reader.cpp
  result_line.cpp
  result_writer.cpp
  running_requests.cpp)
target_link_libraries(infer_dist_frontend
  PUBLIC infer_dist_core infer_dist_text nlohmann_json::nlohmann_json
  PRIVATE PkgConfig::XXHASH)
