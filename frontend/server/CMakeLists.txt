target_sources(infer_dist_frontend PRIVATE
  api.cpp
  api_error.cpp
  call.cpp
  call_reader.cpp
  completion_stream.cpp
  http.cpp
  listen.cpp
  metrics.cpp
  service.cpp)
