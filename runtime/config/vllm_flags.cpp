#include "runtime/config/vllm_flags.h"

#include <algorithm>
#include <utility>

#include "core/base/error.h"

namespace infer_dist::runtime {
namespace {

constexpr std::pair<std::string_view, std::string_view> flag_synonyms[] = {
    {"-tp", "--tensor-parallel-size"},
    {"-pp", "--pipeline-parallel-size"},
    {"-dp", "--data-parallel-size"},
    {"-q", "--quantization"},
    {"-sc", "--speculative-config"},
    {"-dcp", "--decode-context-parallel-size"},
    {"-ep", "--enable-expert-parallel"},
    {"-cc", "--compilation-config"},
    {"--no-enforce-eager", "--enforce-eager=false"},
    {"--enable-prefix-caching", "--no-enable-prefix-caching=false"}};

struct ValueSynonyms {
  std::string_view flag;
  std::string_view theirs;  // separated by '|'
  std::string_view ours;
  bool exact;
};
constexpr ValueSynonyms value_synonyms[] = {
    {"--dtype", "half", "float16", true},
    {"--dtype", "float", "float32", true},
    {"--max-model-len", "-1", "auto", true},
    {"--load-format", "hf|safetensors|fastsafetensors|runai_streamer", "auto", false},
    {"--attention-backend", "FLASH_ATTN|FLASHINFER|TRITON_ATTN|FLEX_ATTENTION", "auto", false}};

// Flags with a common reason, separated by spaces. "--flag=" takes a value, "--flag=..." takes several, and
// "--flag=a|b" is ignored only with the value a or b.
struct FlagsWithReason {
  std::string_view flags;
  std::string_view reason;
};

// No result depends on these, except by rounding.
constexpr FlagsWithReason ignored_vllm_flags[] = {
    {"--trust-remote-code --code-revision=", "code that comes with a model is never run"},
    {"--disable-log-stats --disable-log-requests --enable-log-requests --enable-log-outputs --max-log-len= "
     "--uvicorn-log-level= --disable-uvicorn-access-log --use-tqdm-on-load --aggregate-engine-logging "
     "--log-error-stack --disable-fastapi-docs",
     "it sets vLLM's own logs or pages"},
    {"--enable-chunked-prefill --async-scheduling --block-size= --swap-space= --preemption-mode= "
     "--num-scheduler-steps= --use-v2-block-manager --long-prefill-token-threshold= "
     "--max-num-partial-prefills= "
     "--prefix-caching-hash-algo= --disable-hybrid-kv-cache-manager --disable-cascade-attn "
     "--disable-custom-all-reduce --compilation-config= --optimization-level= -O= --performance-mode= "
     "--max-seq-len-to-capture= --cuda-graph-sizes=... --cudagraph-capture-sizes=... "
     "--max-cudagraph-capture-size= --max-parallel-loading-workers= --safetensors-load-strategy= "
     "--disable-frontend-multiprocessing --api-server-count= --stream-interval= --guided-decoding-backend= "
     "--output-tmp-dir=",
     "it tunes vLLM's own engine"},
    {"--distributed-executor-backend=", "ranks are started by mpirun or srun"},
    {"--enable-expert-parallel", "experts are always spread over the ranks of a tensor group"},
    {"--enable-auto-tool-choice --tool-call-parser=", "tool calls are read in the chat template's own form"},
    {"--enable-reasoning", "--reasoning-parser alone turns that on"},
    {"--max-logprobs=", "a request may ask for up to 20"},
    {"--enable-prompt-tokens-details", "cached tokens are counted only in the log and the metrics"},
    {"--limit-mm-per-prompt= --language-model-only --mm-processor-cache-gb=", "all input is text"},
    {"--task=auto|generate --runner=auto|generate --convert=auto|none --tokenizer-mode=auto|hf "
     "--config-format=auto|hf --model-impl=auto|vllm|transformers --chat-template-content-format=auto "
     "--response-role=assistant --logprobs-mode=raw_logprobs --scheduling-policy=fcfs --cpu-offload-gb=0 "
     "--decode-context-parallel-size=1",
     "that is the only behaviour here"}};

// Ignoring these would give other results, less protection or other files than the user asked for.
constexpr FlagsWithReason refused_vllm_flags[] = {
    {"--enable-lora --lora-modules= --max-loras= --max-lora-rank= --max-cpu-loras= --lora-dtype=",
     "merge the adapter into its model with peft's merge_and_unload()"},
    {"--hf-overrides= --hf-config-path= --rope-scaling= --rope-theta= --disable-sliding-window",
     "make the change in config.json, in a copy of the model's folder"},
    {"--default-chat-template-kwargs=",
     "put chat_template_kwargs into the requests, or into a job's --request-defaults"},
    {"--structured-outputs-config= --guided-decoding-disable-any-whitespace",
     "give the requests the field structured_outputs"},
    {"--return-tokens-as-token-ids --skip-tokenizer-init", "give the requests the field return_token_ids"},
    {"--logits-processors= --logits-processor-pattern= --tool-parser-plugin= --middleware=",
     "no Python code can be plugged in"},
    {"--speculative-model= --num-speculative-tokens= --ngram-prompt-lookup-max=", "use --speculative-config"},
    {"--kv-cache-memory-bytes=", "use --num-gpu-blocks-override or --gpu-memory-utilization"},
    {"--calculate-kv-scales --enable-prompt-embeds --enable-force-include-usage "
     "--exclude-tools-when-tool-choice-none --pooler-config=",
     "without it, results may differ from vLLM's"},
    {"--ssl-keyfile= --ssl-certfile= --ssl-ca-certs= --ssl-cert-reqs= --allowed-origins= --allowed-methods= "
     "--allowed-headers= --allow-credentials --root-path= --uds=",
     "put a reverse proxy in front of the server"},
    {"--nnodes= --node-rank= --master-addr= --master-port= --headless --data-parallel-address= "
     "--data-parallel-size-local=",
     "start one command on all nodes with mpirun or srun"},
    {"--enable-metrics --url=", "follow a job with `infer_dist status RESULTS`"},
    {"--hf-token=", "export HF_TOKEN, since other users can read a command line"},
    {"--download-dir=", "export HF_HUB_CACHE"},
    {"--config=", "write the file's settings as flags"}};

std::vector<std::string_view> split_list(std::string_view list, char separator) {
  std::vector<std::string_view> items;
  for (size_t begin = 0; begin < list.size();) {
    const size_t end = std::min(list.find(separator, begin), list.size());
    items.push_back(list.substr(begin, end - begin));
    begin = end + 1;
  }
  return items;
}

bool is_one_of(std::string_view value, std::string_view alternatives) {
  return std::ranges::count(split_list(alternatives, '|'), value) > 0;
}

void append_vllm_flags(const FlagsWithReason& row, bool ignored, std::vector<VllmFlag>& flags) {
  for (const std::string_view entry : split_list(row.flags, ' ')) {
    const size_t equals = entry.find('=');
    VllmFlag flag{.name = std::string(entry.substr(0, equals)), .ignored = ignored, .reason = row.reason};
    if (entry.ends_with("=...")) {
      flag.values = VllmFlag::Values::several;
    } else if (equals != std::string_view::npos) {
      flag.values = VllmFlag::Values::one;
      flag.harmless_values = entry.substr(equals + 1);
    }
    flags.push_back(std::move(flag));
  }
}

}  // namespace

std::string own_flag_name(const std::string& flag) {
  for (const auto& [theirs, ours] : flag_synonyms) {
    if (flag == theirs) return std::string(ours);
  }
  return flag;
}

std::string own_flag_value(std::string_view flag, const std::string& value, std::vector<std::string>& notes) {
  for (const ValueSynonyms& row : value_synonyms) {
    if (flag != row.flag || !is_one_of(value, row.theirs)) continue;
    if (!row.exact) notes.push_back(fmt::format("taking vLLM's {} {} as {}", flag, value, row.ours));
    return std::string(row.ours);
  }
  return value;
}

std::string VllmFlag::note_or_refuse(std::string_view value) const {
  if (!ignored) throw InputError("vLLM's {} is not supported: {}", name, reason);
  if (!harmless_values.empty() && !is_one_of(value, harmless_values))
    throw InputError("vLLM's {} is supported only with the value {}", name, harmless_values);
  return fmt::format("ignoring vLLM's {}: {}", name, reason);
}

std::vector<VllmFlag> vllm_flags() {
  std::vector<VllmFlag> flags;
  for (const FlagsWithReason& row : ignored_vllm_flags) append_vllm_flags(row, true, flags);
  for (const FlagsWithReason& row : refused_vllm_flags) append_vllm_flags(row, false, flags);
  return flags;
}

std::optional<VllmFlag> find_vllm_flag(const std::string& flag) {
  const std::string without_key = own_flag_name(flag.substr(0, flag.find('.')));
  for (VllmFlag& known : vllm_flags()) {
    if (known.name == without_key) return known;
    const bool is_level = known.name == "-O" && flag.size() == 3 && flag.starts_with("-O");
    const bool is_negation = known.values == VllmFlag::Values::none && flag == "--no" + known.name.substr(1);
    if (!is_level && !is_negation) continue;
    // All the refused switches are off unless they are given, so their negations ask for nothing.
    return VllmFlag{
        .name = flag, .ignored = true, .reason = known.ignored ? known.reason : "it is always off"};
  }
  return std::nullopt;
}

}  // namespace infer_dist::runtime
