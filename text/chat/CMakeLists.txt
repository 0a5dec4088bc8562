target_sources(infer_dist_text PRIVATE
  chat_messages.cpp
  chat_template.cpp)
