target_sources(infer_dist_text PRIVATE
  added_tokens.cpp
  bpe_model.cpp
  bpe_vocabulary.cpp
  byte_level.cpp
  incremental_decoder.cpp
  legacy_files.cpp
  normalizer.cpp
  pattern.cpp
  post_processor.cpp
  pre_tokenizer.cpp
  regex_syntax.cpp
  token_decoder.cpp
  tokenizer.cpp
  tokenizer_config.cpp
  tokenizer_file.cpp
  unicode_versions.cpp)
