target_sources(frontend_tests PRIVATE
  http_test.cpp
  server_test.cpp)
