target_sources(frontend_tests PRIVATE
  chat_reply_test.cpp
  chat_request_test.cpp
  request_constraint_test.cpp
  tool_calls_test.cpp
  tool_constraint_test.cpp)
