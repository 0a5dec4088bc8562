target_sources(infer_dist_frontend PRIVATE
  chat_context.cpp
  chat_prompt.cpp
  chat_reply.cpp
  reasoning.cpp
  tool_calls.cpp
  tool_choice.cpp)
