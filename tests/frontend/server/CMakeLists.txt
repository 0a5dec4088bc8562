target_sources(frontend_tests PRIVATE
  server_test.cpp)
