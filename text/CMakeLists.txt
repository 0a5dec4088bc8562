pkg_check_modules(PCRE2 REQUIRED IMPORTED_TARGET libpcre2-8)

# Linked statically where that is possible, since compute nodes seldom have it.
pkg_check_modules(UTF8PROC QUIET libutf8proc)
find_path(UTF8PROC_HEADER_DIR utf8proc.h HINTS ${UTF8PROC_INCLUDE_DIRS} REQUIRED)
find_library(UTF8PROC_LIBRARY NAMES libutf8proc.a utf8proc NAMES_PER_DIR HINTS ${UTF8PROC_LIBRARY_DIRS} REQUIRED)

infer_dist_library(text
  added_tokens.cpp
  bpe_model.cpp
  bpe_vocabulary.cpp
  byte_level.cpp
  chat_messages.cpp
  chat_template.cpp
  grammar/automaton.cpp
  grammar/grammar.cpp
  grammar/grammar_cache.cpp
  grammar/grammar_checker.cpp
  grammar/grammar_compiler.cpp
  grammar/grammar_source.cpp
  grammar/json_grammar.cpp
  grammar/json_node.cpp
  grammar/json_numbers.cpp
  grammar/json_strings.cpp
  grammar/mask_maker.cpp
  grammar/schema.cpp
  grammar/shape.cpp
  grammar/token_texts.cpp
  grammar/token_trie.cpp
  incremental_decoder.cpp
  jinja/access.cpp
  jinja/arena.cpp
  jinja/call.cpp
  jinja/characters.cpp
  jinja/container_methods.cpp
  jinja/error.cpp
  jinja/expression_parser.cpp
  jinja/functions.cpp
  jinja/json_reader.cpp
  jinja/json_writer.cpp
  jinja/lexer.cpp
  jinja/local_names.cpp
  jinja/operators.cpp
  jinja/printing.cpp
  jinja/sequence_filters.cpp
  jinja/statement_parser.cpp
  jinja/string_methods.cpp
  jinja/template.cpp
  jinja/tests.cpp
  jinja/text_filters.cpp
  jinja/value.cpp
  normalizer.cpp
  pattern.cpp
  post_processor.cpp
  pre_tokenizer.cpp
  regex_syntax.cpp
  stop_matcher.cpp
  token_decoder.cpp
  tokenizer.cpp
  tokenizer_config.cpp
  tokenizer_file.cpp
  unicode_versions.cpp
  utf8.cpp)
target_include_directories(infer_dist_text SYSTEM PRIVATE ${UTF8PROC_HEADER_DIR})
target_link_libraries(infer_dist_text
  PUBLIC infer_dist_core
  PRIVATE nlohmann_json::nlohmann_json PkgConfig::PCRE2 ${UTF8PROC_LIBRARY})
