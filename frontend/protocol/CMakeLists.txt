target_sources(infer_dist_frontend PRIVATE
  choice_tokens.cpp
  completion.cpp
  completion_body.cpp
  completion_pool.cpp
  defaults.cpp
  fields.cpp
  hash.cpp
  json_text.cpp
  request.cpp
  request_constraint.cpp
  request_fields.cpp
  request_line.cpp
  request_prompt.cpp)
