target_sources(infer_dist_text PRIVATE
  automaton.cpp
  grammar.cpp
  grammar_cache.cpp
  grammar_checker.cpp
  grammar_compiler.cpp
  grammar_source.cpp
  json_grammar.cpp
  json_node.cpp
  json_numbers.cpp
  json_rules.cpp
  json_strings.cpp
  mask_maker.cpp
  schema.cpp
  shape.cpp
  structure.cpp
  token_texts.cpp
  token_trie.cpp)
