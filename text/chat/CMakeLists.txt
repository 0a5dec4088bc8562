target_sources(infer_dist_text PRIVATE
  chat_audit.cpp
  chat_messages.cpp
  chat_template.cpp
  chat_tokens.cpp
  template_style.cpp)
