#include "frontend/protocol/request_field_table.h"

namespace infer_dist::frontend {
namespace field_table {
namespace {

using enum FieldSupport;
using namespace json_kind;

// A row for another API's field whose effect we offer under a different name.
constexpr RequestField renamed(std::string_view name, std::string_view remedy, uint8_t kinds = any,
                               std::string_view neutral_values = "[]") {
  return {name, refused, kinds, neutral_values, remedy};
}

// A row for another API's field that we have no equivalent of.
constexpr RequestField lacking(std::string_view name, std::string_view neutral_values = "[]",
                               uint8_t kinds = any) {
  return {name, refused, kinds, neutral_values};
}

constexpr std::string_view move_members_up = "put its members beside the prompt or messages";

constexpr RequestField rows[] = {
    // The input.
    {"prompt", supported, text | list},
    {"messages", supported, list},
    {"add_special_tokens", supported, boolean},
    {"truncate_prompt_tokens", supported, integer},
    {"truncation_side", supported, text},
    {"extra_body", supported, object},
    {"add_generation_prompt", supported, boolean},
    {"continue_final_message", chat_only, boolean, "[false]"},
    {"chat_template_kwargs", chat_only, object, "[{}]"},
    {"reasoning_effort", chat_only, text},
    {"documents", chat_only, list, "[[]]"},
    {"tools", chat_only, list, "[[]]"},
    {"tool_choice", chat_only, text | object, R"(["none", "auto"])"},
    {"parallel_tool_calls", supported, boolean},

    // Sampling.
    {"temperature", supported, number},
    {"top_p", supported, number},
    {"top_k", supported, integer},
    {"min_p", supported, number},
    {"repetition_penalty", supported, number},
    {"presence_penalty", supported, number},
    {"frequency_penalty", supported, number},
    {"logit_bias", supported, object},
    {"allowed_token_ids", supported, list},
    {"bad_words", supported, list},
    {"response_format", supported, object},
    {"structured_outputs", supported, object},
    {"guided_json", supported, text | object},
    {"guided_choice", supported, list},
    {"guided_regex", supported, text},
    {"seed", supported, integer},
    {"n", supported, integer},
    {"best_of", supported, integer},

    // Scoring instead of generating.
    {"score_choices", supported, list},
    {"score_prompt", supported, boolean | object, "[false]"},

    // The end of the output.
    {"max_tokens", supported, integer},
    {"max_completion_tokens", supported, integer},
    {"min_tokens", supported, integer},
    {"stop", supported, text | list},
    {"stop_token_ids", supported, list},
    {"ignore_eos", supported, boolean},

    // What the result shows.
    {"echo", supported, boolean},
    {"logprobs", supported, boolean | integer},
    {"top_logprobs", chat_only, integer, "[0]"},
    {"prompt_logprobs", supported, integer},
    {"logprob_start_len", supported, integer},
    {"return_token_ids", supported, boolean},
    {"skip_special_tokens", supported, boolean},
    {"include_stop_str_in_output", supported, boolean},

    {"model", no_effect},
    {"metadata", no_effect},
    {"stream", no_effect},
    {"stream_options", no_effect},
    {"guided_decoding_backend", no_effect},

    // OpenAI.
    lacking("suffix", R"([""])"),
    renamed("functions", "use tools", any, "[[]]"),
    renamed("function_call", "use tool_choice", any, R"(["none", "auto"])"),
    lacking("modalities", R"([["text"]])"),
    lacking("audio"),
    lacking("verbosity"),
    lacking("web_search_options"),
    lacking("reasoning", "[{}]", object),
    lacking("previous_response_id"),
    lacking("max_tool_calls"),
    renamed("max_output_tokens", "use max_tokens"),

    // vLLM.
    renamed("sampling_params", move_members_up, any, "[{}]"),
    renamed("guided_decoding", "use structured_outputs"),
    renamed("chat_template", "use --chat-template"),
    renamed("prompt_token_ids", "give the ids as the prompt", list),
    renamed("guided_whitespace_pattern", "use disable_any_whitespace in structured_outputs"),
    lacking("guided_grammar"),
    lacking("structural_tag"),
    lacking("use_beam_search", "[false]"),
    lacking("beam_width", "[1]"),
    lacking("length_penalty", "[1]"),
    lacking("early_stopping", "[false]"),
    lacking("prompt_embeds"),
    lacking("multi_modal_data", "[{}]"),
    lacking("logits_processors", "[[]]"),
    lacking("logprob_token_ids", "[[]]"),
    lacking("lora_request"),
    lacking("thinking_token_budget"),
    lacking("include_reasoning", "[true]"),
    lacking("repetition_detection"),
    lacking("detokenize", "[true]"),
    lacking("return_tokens_as_token_ids", "[false]"),
    lacking("return_prompt_text", "[false]"),
    lacking("cache_salt"),
    lacking("vllm_xargs", "[{}]"),
    lacking("extra_args", "[{}]"),

    // SGLang.
    renamed("max_new_tokens", "use max_tokens"),
    renamed("min_new_tokens", "use min_tokens", any, "[0]"),
    renamed("sampling_seed", "use seed"),
    renamed("no_stop_trim", "use include_stop_str_in_output", any, "[false]"),
    renamed("return_logprob", "use logprobs", any, "[false]"),
    renamed("top_logprobs_num", "use logprobs", any, "[0]"),
    renamed("json_schema", "use response_format", text | object),
    renamed("separate_reasoning", "use --reasoning-parser"),
    renamed("enable_thinking", "put it into chat_template_kwargs"),
    renamed("regex", "put it into structured_outputs", text),
    lacking("ebnf"),
    lacking("stop_regex", "[[]]"),
    lacking("token_ids_logprob", "[[]]"),
    lacking("lora_path"),
    lacking("input_embeds"),
    lacking("image_data"),
    lacking("audio_data"),
    lacking("video_data"),
    lacking("custom_logit_processor"),
    lacking("return_hidden_states", "[false]"),

    // transformers, and its server TGI.
    renamed("generation_config", move_members_up, any, "[{}]"),
    renamed("generation_kwargs", move_members_up, any, "[{}]"),
    renamed("gen_kwargs", move_members_up, any, "[{}]"),
    renamed("do_sample", "use temperature, where 0 is greedy"),
    renamed("max_length", "use max_tokens, which does not count the prompt", integer),
    renamed("min_length", "use min_tokens, which does not count the prompt", integer, "[0]"),
    renamed("num_return_sequences", "use n", any, "[1]"),
    renamed("stop_strings", "use stop", any, "[[]]"),
    renamed("eos_token_id", "use stop_token_ids"),
    renamed("bad_words_ids", "use bad_words", any, "[[]]"),
    renamed("suppress_tokens", "use bad_words or logit_bias", any, "[[]]"),
    renamed("sequence_bias", "use logit_bias", any, "[[], {}]"),
    renamed("return_full_text", "use echo", any, "[false]"),
    renamed("truncate", "use truncate_prompt_tokens", integer),
    renamed("output_scores", "use logprobs", any, "[false]"),
    renamed("output_logits", "use logprobs", any, "[false]"),
    lacking("begin_suppress_tokens", "[[]]"),
    lacking("num_beams", "[1]"),
    lacking("num_beam_groups", "[1]"),
    lacking("diversity_penalty", "[0]"),
    lacking("no_repeat_ngram_size", "[0]"),
    lacking("encoder_no_repeat_ngram_size", "[0]"),
    lacking("encoder_repetition_penalty", "[1]"),
    lacking("penalty_alpha", "[0]"),
    lacking("typical_p", "[1]"),
    lacking("top_h"),
    lacking("epsilon_cutoff", "[0]"),
    lacking("eta_cutoff", "[0]"),
    lacking("guidance_scale", "[1]"),
    lacking("dola_layers"),
    lacking("force_words_ids", "[[]]"),
    lacking("forced_bos_token_id"),
    lacking("forced_eos_token_id"),
    lacking("exponential_decay_length_penalty"),
    lacking("token_healing", "[false]"),
    lacking("watermarking_config"),

    // Anthropic.
    renamed("system", "make it the first of the messages, with the role system", text | list, R"(["", []])"),
    renamed("stop_sequences", "use stop", any, "[[]]"),
    renamed("max_tokens_to_sample", "use max_tokens"),
    renamed("thinking", "use chat_template_kwargs", object),
    renamed("output_format", "use response_format", object),
    renamed("output_config", "use response_format", object, "[{}]"),
    lacking("mcp_servers", "[[]]"),

    // llama.cpp and Ollama.
    renamed("n_predict", "use max_tokens"),
    renamed("num_predict", "use max_tokens"),
    renamed("repeat_penalty", "use repetition_penalty", any, "[1]"),
};

}  // namespace
}  // namespace field_table

std::span<const RequestField> request_field_table() { return field_table::rows; }

}  // namespace infer_dist::frontend
