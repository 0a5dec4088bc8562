target_sources(infer_dist_frontend PRIVATE
  access.cpp
  api.cpp
  api_error.cpp
  call.cpp
  call_reader.cpp
  completion_stream.cpp
  connection_table.cpp
  http.cpp
  listen.cpp
  metrics.cpp
  service.cpp
  socket_owner.cpp)
