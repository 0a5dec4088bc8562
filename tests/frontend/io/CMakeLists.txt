target_sources(frontend_tests PRIVATE
  bounded_queue_test.cpp
  compression_test.cpp
  input_forms_test.cpp)
