target_sources(frontend_tests PRIVATE
  completion_pool_test.cpp
  completion_test.cpp
  defaults_test.cpp
  json_text_test.cpp
  request_fields_test.cpp
  request_test.cpp)
