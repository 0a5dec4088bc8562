target_sources(infer_dist_frontend PRIVATE
  argument_types.cpp
  chat_context.cpp
  chat_prompt.cpp
  chat_reply.cpp
  form_parts.cpp
  form_probe.cpp
  forms/hermes.cpp
  forms/llama.cpp
  forms/mistral.cpp
  forms/qwen3_coder.cpp
  reasoning.cpp
  tool_calls.cpp
  tool_use.cpp)
