#include "launcher/options.h"

#include <iterator>
#include <sstream>

#include "launcher/command_table.h"
#include "runtime/config/vllm_flags.h"
#include "runtime/version.h"
#include "tests/support/errors.h"

namespace infer_dist::launcher {
namespace {

// `line` is split at spaces, and `last` follows as it is.
Options parse_line(const std::string& line, const std::vector<std::string>& last = {}) {
  std::istringstream text(line);
  std::vector<std::string> words(std::istream_iterator<std::string>(text), {});
  words.insert(words.end(), last.begin(), last.end());
  return parse_options(words);
}

Options parse_job(const std::string& flags) { return parse_line("--model m -i in " + flags); }

TEST(ParseOptions, LeavesUnsetWhatIsNotGiven) {
  const Options options = parse_job("");
  EXPECT_EQ(options.command, Command::job);
  EXPECT_EQ(options.config.device.kind, runtime::DeviceChoice::automatic);
  EXPECT_EQ(options.config.device.attention_backend, AttentionBackend::automatic);
  EXPECT_FALSE(options.config.model.dtype || options.config.model.max_model_len || options.prompt ||
               options.config.requests.defaults.temperature || options.config.requests.defaults.seed ||
               options.overwrite || options.config.device.share_gpu || options.config.device.enforce_eager ||
               options.config.model.random_weights || options.config.memory.no_prefix_caching);
}

TEST(ParseOptions, EachFlagReachesItsField) {
  const Options options = parse_job(
      "-o out --overwrite --device cpu --dtype float16 --load-format dummy --share-gpu --enforce-eager "
      "--max-model-len 11 --max-num-seqs 12 --max-num-batched-tokens 13 --num-gpu-blocks-override 14 "
      "--gpu-memory-utilization 0.5 --dump-graph g --max-tokens 15 --temperature 0 --top-p 0.25 --top-k -1 "
      "--min-p 0.125 --seed 9007199254740993");
  EXPECT_THAT((std::vector{options.config.model.name, options.inputs.at(0).string(), options.output,
                           options.config.dump_graph}),
              testing::ElementsAre("m", "in", "out", "g"));
  EXPECT_TRUE(options.overwrite && options.config.model.random_weights && options.config.device.share_gpu &&
              options.config.device.enforce_eager);
  EXPECT_EQ(options.config.device.kind, runtime::DeviceChoice::cpu);
  EXPECT_EQ(options.config.model.dtype, DType::float16);
  EXPECT_THAT((std::vector{options.config.model.max_model_len, options.config.batch.max_num_seqs,
                           options.config.batch.max_num_batched_tokens,
                           options.config.memory.num_gpu_blocks_override}),
              testing::ElementsAre(11, 12, 13, 14));
  EXPECT_EQ(options.config.memory.gpu_memory_utilization, 0.5);
  const frontend::DefaultFlags& flags = options.config.requests.defaults;
  EXPECT_THAT((std::vector{flags.temperature, flags.top_p, flags.min_p}),
              testing::ElementsAre(0.0, 0.25, 0.125));
  EXPECT_THAT((std::vector{flags.max_tokens, flags.top_k, flags.seed}),
              testing::ElementsAre(15, -1, 9007199254740993));
}

TEST(ParseOptions, TakesEachAttentionBackendInJobsAndBench) {
  const auto backend = [](const std::string& name) {
    return parse_job("--attention-backend native --attention_backend " + name)
        .config.device.attention_backend;
  };
  EXPECT_EQ(backend("auto"), AttentionBackend::automatic);
  EXPECT_EQ(backend("native"), AttentionBackend::native);
  EXPECT_EQ(backend("mma_sync"), AttentionBackend::mma_sync);
  EXPECT_EQ(parse_line("bench --model m --attention-backend cudnn").config.device.attention_backend,
            AttentionBackend::cudnn);
  EXPECT_THAT(parse_line("--help").text, testing::HasSubstr("auto,native,mma_sync,cudnn"));
}

TEST(ParseOptions, TakesVllmsSpellings) {
  for (const char* flags :
       {"-tp 2", "-tp=2", "--tensor-parallel-size 2", "--tensor_parallel_size=2", "-tp 4 -tp 2"})
    EXPECT_EQ(parse_job(flags).config.parallel.layout.tensor, 2) << flags;
  EXPECT_TRUE(parse_job("--enforce_eager").config.device.enforce_eager);
  EXPECT_EQ(parse_job("--dtype float16 --dtype auto").config.model.dtype, std::nullopt);
  const Options files = parse_line("--model=a_b --input_file - --output-file c_d=e");
  EXPECT_THAT((std::vector{files.config.model.name, files.inputs.at(0).string(), files.output}),
              testing::ElementsAre("a_b", "-", "c_d=e"));
}

TEST(ParseOptions, TakesVllmsCommandsAndValues) {
  EXPECT_EQ(parse_line("run-batch --model m -i in").command, Command::job);
  EXPECT_EQ(parse_line("serve m --port 1").config.model.name, "m");
  EXPECT_EQ(parse_line("serve --port 1 --trust-remote-code m").config.model.name, "m");
  EXPECT_EQ(parse_job("--dtype half").config.model.dtype, DType::float16);
  EXPECT_EQ(parse_job("--dtype=float").config.model.dtype, DType::float32);
  EXPECT_TRUE(parse_job("-q fp8").config.model.quantize);
  EXPECT_FALSE(parse_job("--load-format dummy --load-format safetensors").config.model.random_weights);
  EXPECT_FALSE(parse_job("--enforce-eager --no-enforce-eager").config.device.enforce_eager);
  EXPECT_FALSE(
      parse_job("--no-enable-prefix-caching --enable_prefix_caching").config.memory.no_prefix_caching);
  EXPECT_TRUE(
      parse_job("--enable-prefix-caching --no-enable-prefix-caching").config.memory.no_prefix_caching);
  for (const char* line : {"serve a b", "serve a --model b"})
    EXPECT_THAT([&] { parse_line(line); }, throws_naming<InputError>("unexpected argument")) << line;
}

TEST(ParseOptions, CountsOfTokensTakeVllmsSuffixes) {
  const auto length = [](const std::string& text) {
    return parse_job("--max-model-len 7 --max-model-len " + text).config.model.max_model_len;
  };
  EXPECT_THAT(
      (std::vector{length("4k"), length("4K"), length("25.6k"), length("1m"), length("1M"), length("0100")}),
      testing::ElementsAre(4000, 4096, 25600, 1000000, 1048576, 100));
  EXPECT_FALSE(length("auto") || length("-1"));
  EXPECT_EQ(parse_job("--max-num-batched-tokens 2K").config.batch.max_num_batched_tokens, 2048);
  for (const char* text : {"1.5K", "1.5", "k", ".k", "1.2.3k", "4kb", "0k", "-4k", "17M", "1e3", "1G"})
    EXPECT_THAT([&] { length(text); }, throws_naming<InputError>("--max-model-len", text)) << text;
}

TEST(ParseOptions, EachOfVllmsOwnFlagsIsNotedOrRefusedWithoutItsValue) {
  for (const runtime::VllmFlag& flag : runtime::vllm_flags()) {
    const bool has_value = flag.values != runtime::VllmFlag::Values::none;
    const std::string harmless(flag.harmless_values.substr(0, flag.harmless_values.find('|')));
    const std::string line = flag.name + (has_value ? " s3cret" : "");
    if (!flag.ignored || !harmless.empty()) {
      EXPECT_THAT([&] { parse_job(line); }, testing::ThrowsMessage<InputError>(
                                                testing::AllOf(testing::HasSubstr("vLLM's " + flag.name),
                                                               testing::Not(testing::HasSubstr("s3cret")))));
    }
    if (!flag.ignored) continue;
    const Options options = parse_job((harmless.empty() ? line : flag.name + " " + harmless) + " --seed 1");
    EXPECT_THAT(options.notes,
                testing::ElementsAre(testing::StartsWith("ignoring vLLM's " + flag.name + ":")));
    EXPECT_THAT(options.flags, testing::ElementsAre("--model=m", "--input=in", "--seed=1"));
  }
  EXPECT_EQ(parse_job("-O3 -cc.mode=3 --no-enable-lora --no-trust_remote_code --cuda-graph-sizes 1 2 "
                      "--attention-backend FLASHINFER")
                .notes.size(),
            6);
  EXPECT_THAT([] { parse_line("serve --api-key one s3cret"); },
              testing::ThrowsMessage<InputError>(testing::Not(testing::HasSubstr("s3cret"))));
  EXPECT_THAT(parse_line("serve m --api-key s3cret").flags, testing::IsEmpty());
}

TEST(ParseOptions, AMisspeltFlagOrCommandGetsASuggestion) {
  const std::vector<std::pair<std::string, std::string>> meant = {
      {"--max_model_length", "--max-model-len"},
      {"--gpu-memory-utilisation", "--gpu-memory-utilization"},
      {"--tensor-parallel", "--tensor-parallel-size"},
      {"--temp", "--template or --temperature"},
      {"-model", "--model"},
      {"--maxTokens", "--max-tokens"},
      {"--sede", "--seed"},
      {"--trust-remote-cod", "--trust-remote-code"}};
  for (const auto& names : meant)
    EXPECT_THAT([&] { parse_job(names.first); },
                throws_naming<InputError>("did you mean " + names.second + "?"));
  EXPECT_THAT([] { parse_job("--colour"); }, throws_naming<InputError>("see --help"));
  EXPECT_THAT([] { parse_line("stats out"); }, throws_naming<InputError>("did you mean status?"));
  EXPECT_THAT([] { parse_job("-sc.method ngram"); },
              throws_naming<InputError>("--speculative-config one JSON object"));
}

TEST(ParseOptions, RetriesAddUp) {
  const auto retries = [](const std::string& flags) {
    const Options options = parse_job("-o out " + flags);
    return std::pair(options.retry_failed, options.retry_length);
  };
  EXPECT_EQ(retries("--retry length"), std::pair(false, true));
  EXPECT_EQ(retries("--retry failed"), std::pair(true, false));
  for (const char* both :
       {"--retry failed,length", "--retry length --retry failed", "--retry-failed --retry length"})
    EXPECT_EQ(retries(both), std::pair(true, true)) << both;
  EXPECT_THAT([&] { retries("--retry stop"); }, throws_naming<InputError>("failed,length"));
  EXPECT_THAT([] { parse_job("--retry length"); }, throws_naming<InputError>("give -o"));
}

TEST(ParseOptions, EachHelpOpensWithAnExampleThatParses) {
  for (const CommandEntry& entry : command_table()) {
    const std::string example(entry.example);
    EXPECT_THAT(parse_line(std::string(entry.name) + " --help").text,
                testing::StartsWith("Example:\n  " + example));
    EXPECT_EQ(parse_line(example.substr(example.find(' '))).command, entry.command);
  }
}

TEST(ParseOptions, APromptStaysAsItIsWritten) {
  for (const std::string text : {"--help", "-tp", "--", "-", "convert", "a=b", " a\n", "[a,b]", "[[aabb]]",
                                 "[]", "{}", "%%", "++", "\"a\"", "'a'", "a\\n", "é"}) {
    EXPECT_EQ(parse_line("--model m --prompt", {text}).prompt, text);
    EXPECT_EQ(parse_line("--model m", {"--prompt=" + text}).prompt, text);
  }
}

TEST(ParseOptions, NoInputOrPromptIsLeftOut) {
  EXPECT_THAT(parse_job("--input=[a,b] -i -").inputs, testing::ElementsAre("in", "[a,b]", "-"));
  EXPECT_THAT(parse_line("plan --model m --gpus 1 --gpu-memory 8 -i a -i b").inputs,
              testing::ElementsAre("a", "b"));
  EXPECT_THAT([] { parse_job("-i - -i -"); }, throws_naming<InputError>("only once"));
  EXPECT_THAT([] { parse_line("--model m --prompt a --prompt b"); }, throws_naming<InputError>("only once"));
}

TEST(ParseOptions, NumbersAreDecimal) {
  EXPECT_EQ(parse_job("--seed 010").config.requests.defaults.seed, 10);
  EXPECT_EQ(parse_job("--max-num-seqs 09").config.batch.max_num_seqs, 9);
  EXPECT_EQ(parse_job("--seed -9223372036854775808").config.requests.defaults.seed, INT64_MIN);
  EXPECT_EQ(parse_line("bench --model m --input-len 0100").input_len, 100);
}

TEST(ParseOptions, ReadsTheOtherCommands) {
  const Options convert = parse_line("convert --model m -o out --shards 3");
  EXPECT_EQ(convert.command, Command::convert);
  EXPECT_EQ(convert.shards, 3);
  const Options bench = parse_line("bench --model m --input-len 5 --output-len 6 --num-prompts 7");
  EXPECT_EQ(bench.command, Command::bench);
  EXPECT_THAT((std::vector{bench.input_len, bench.output_len, bench.num_prompts}),
              testing::ElementsAre(5, 6, 7));
}

TEST(ParseOptions, AServerIsOpenOnlyWhenAskedAndWithoutAKey) {
  EXPECT_FALSE(parse_line("serve --model m").no_auth);
  EXPECT_TRUE(parse_line("serve --model m --no-auth").no_auth);
  EXPECT_THAT([] { parse_line("serve --model m --no-auth --api-key k"); },
              throws_naming<InputError>("--api-key", "--no-auth"));
}

TEST(ParseOptions, HelpAndVersionNeedNoModel) {
  EXPECT_EQ(parse_line("-h").command, Command::show_text);
  EXPECT_THAT(parse_line("--help").text, testing::HasSubstr("--max-model-len"));
  EXPECT_THAT(parse_line("convert --help").text, testing::HasSubstr("--shards"));
  EXPECT_THAT(parse_line("--version").text,
              testing::StartsWith("infer_dist " + runtime::program_version() + "\n"));
}

TEST(ParseOptions, AWrongFlagOrValueIsNamed) {
  const std::vector<std::pair<std::string, std::string>> wrong = {
      {"--max_model_length 5", "unknown flag \"--max_model_length\""},
      {"--shards 2", "--shards"},
      {"-x", "-x"},
      {"stray", "\"stray\""},
      {"--seed", "--seed needs a value"},
      {"-o --overwrite", "-o needs a value"},
      {"--seed=", "--seed is empty"},
      {"--seed 1.5", "--seed"},
      {"--seed 9223372036854775808", "--seed"},
      {"--temperature warm", "--temperature"},
      {"--max-num-seqs 0", "--max-num-seqs"},
      {"--max-model-len 4294967297", "--max-model-len"},
      {"--dtype int32", "--dtype"},
      {"--device tpu", "tpu"},
      {"--attention-backend flash", "auto,native,mma_sync,cudnn"},
      {"--gpu-memory-utilization 1.5", "--gpu-memory-utilization"},
      {"--gpu-memory-utilization nan", "--gpu-memory-utilization"},
      {"--reproducible --attention-backend cudnn", "cannot use --attention-backend cudnn"},
      {"-i https://localhost/requests", "not URLs"},
      {"--prompt text", "either"}};
  for (const auto& flags : wrong)
    EXPECT_THAT([&] { parse_job(flags.first); }, throws_naming<InputError>(flags.second)) << flags.first;
}

TEST(ParseOptions, WhatIsMissingIsNamed) {
  EXPECT_THAT([] { parse_line(""); }, throws_naming<InputError>("--model"));
  EXPECT_THAT([] { parse_line("--model m"); }, throws_naming<InputError>("-i", "--prompt"));
  EXPECT_THAT([] { parse_line("--model m --prompt p -o out"); }, throws_naming<InputError>("takes no -o"));
  EXPECT_THAT([] { parse_line("convert --model m"); }, throws_naming<InputError>("--output"));
  EXPECT_THAT([] { parse_line("bench --model m --reproducible --one-rank-of 2"); },
              throws_naming<InputError>("leaves out the collectives"));
  EXPECT_THAT([] { parse_line("plan --model m"); }, throws_naming<InputError>("-i", "--gpus"));
  EXPECT_THAT([] { parse_line("plan --model m --gpus 2"); }, throws_naming<InputError>("--gpu-memory"));
  EXPECT_THAT([] { parse_line("status"); }, throws_naming<InputError>("results"));
  // As from an unset variable of the shell.
  EXPECT_THAT([] { parse_line("--model m -i in -o", {""}); }, throws_naming<InputError>("is empty"));
}

}  // namespace
}  // namespace infer_dist::launcher
