"""LLM in a process of its own: results, arguments and errors."""

import dataclasses
import json
import math
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from tokenizers import Tokenizer

import harness
from infer_dist import LLM, EngineArgs, GenerationError, SamplingParams, StructuredOutputsParams
from llm_support import GREEDY, TEMPLATE, TINY, cases_of, check_equals_transformers, copy_model, load

TOKENIZER = Tokenizer.from_file(str(TINY / "tokenizer.json"))
CHAT = [{"role": "user", "content": "Good morning"}]


@pytest.fixture(scope="module")
def llm():
    with load(chat_template=TEMPLATE) as model:
        yield model


def texts(outputs):
    return [sample.text for output in outputs for sample in output.outputs]


def test_tokens_and_logprobs_equal_those_of_transformers(device):
    with load(device=device) as model:
        check_equals_transformers(model)


def test_an_output_has_vllms_members(llm):
    case = cases_of(TINY)[2]
    prompt = TOKENIZER.decode(case["prompt"])
    (output,) = llm.generate(prompt, dataclasses.replace(GREEDY, logprobs=2, prompt_logprobs=1))
    assert (output.prompt, output.prompt_token_ids, output.finished) == (prompt, case["prompt"], True)
    first, *scored = output.prompt_logprobs
    assert first is None
    own = [entry[token] for token, entry in zip(case["prompt"][1:], scored, strict=True)]
    assert [entry.logprob for entry in own] == pytest.approx(case["prompt_logprobs"], abs=1e-3)
    assert [len(entry) == 1 for entry in scored] == [entry.rank == 1 for entry in own]
    assert max(entry.rank for entry in own) > 20

    (sample,) = output.outputs
    assert (sample.index, sample.finish_reason, sample.stop_reason) == (0, "length", None)
    assert sample.text == TOKENIZER.decode(case["greedy"])
    assert sample.cumulative_logprob == pytest.approx(sum(case["greedy_logprobs"]), abs=1e-3)
    for token, entry in zip(case["greedy"], sample.logprobs, strict=True):
        assert [each.rank for each in entry.values()] == [1, 2]
        assert entry[token].decoded_token == TOKENIZER.decode([token])


def test_samples_equal_those_of_a_job(llm):
    fields = {"n": 3, "seed": 5, "temperature": 0.9, "top_k": 30, "max_tokens": 10, "presence_penalty": 0.5}
    job = harness.run_job(TINY, [{"prompt": "It was", **fields}], "--dtype", "float32")
    (choices,) = harness.choices_of(job.stdout)
    assert texts(llm.generate("It was", SamplingParams(**fields))) == [choice["text"] for choice in choices]


def test_samples_are_fresh_unless_there_is_a_seed(llm):
    drawn = [text for _ in range(2) for text in texts(llm.generate(["It was"] * 2, SamplingParams(n=2)))]
    assert len(set(drawn)) == 8
    seeded = [texts(llm.generate("It was", SamplingParams(seed=1))) for _ in range(2)]
    assert seeded[0] == seeded[1]
    runs = [texts(load(seed=seed).generate("It was")) for seed in (3, 3, 4)]
    assert runs[0] == runs[1] != runs[2]


def test_stop_reasons(llm):
    case = cases_of(TINY)[1]
    word = TOKENIZER.decode(case["greedy"][2:3])
    each = [
        SamplingParams(temperature=0, stop=["never seen", word]),
        SamplingParams(temperature=0, stop_token_ids={case["greedy"][2]}),
        SamplingParams(temperature=0, logit_bias={0: 100}),
    ]
    samples = [output.outputs[0] for output in llm.generate([case["prompt"]] * 3, each)]
    assert [sample.finish_reason for sample in samples] == ["stop"] * 3
    assert [sample.stop_reason for sample in samples] == [word, case["greedy"][2], None]
    assert [sample.text for sample in samples] == [TOKENIZER.decode(case["greedy"][:2])] * 2 + [""]


def test_every_form_of_a_prompt(llm):
    text = "It is a truth"
    ids = TOKENIZER.encode(text).ids
    forms = [text, {"prompt": text}, ids, tuple(ids), np.array(ids), {"prompt_token_ids": np.array(ids)}]
    (expected,) = texts(llm.generate([text], GREEDY))
    assert [texts(llm.generate(form, GREEDY)) for form in forms] == [[expected]] * len(forms)
    for many in forms, iter(forms), np.array([text] * 6), np.array([ids] * 6):
        assert texts(llm.generate(many, GREEDY)) == [expected] * 6
    assert llm.generate([]) == []


def test_many_prompts_stay_in_order(llm):
    prompts = [[token, token + 1] for token in range(1, 100)]
    outputs = llm.generate(
        prompts, [SamplingParams(max_tokens=1 + i % 3, ignore_eos=True) for i in range(99)]
    )
    assert [output.prompt_token_ids for output in outputs] == prompts
    assert [len(output.outputs[0].token_ids) for output in outputs] == [1, 2, 3] * 33
    assert len({output.request_id for output in outputs}) == 99


def test_a_chat_is_its_rendered_prompt(llm):
    (output,) = llm.chat(CHAT, GREEDY, chat_template_kwargs={"opening": "Dear "})
    assert output.prompt == "user: Good morning\nDear assistant:"
    assert output.outputs == llm.generate(output.prompt, GREEDY)[0].outputs
    other = llm.chat([CHAT, CHAT], GREEDY, chat_template="Q: {{ messages[0].content }} A:")
    assert [each.prompt for each in other] == ["Q: Good morning A:"] * 2
    assert llm.chat(CHAT, GREEDY)[0].prompt == "user: Good morning\nassistant:"


def test_structured_outputs(llm):
    schema = {
        "type": "object",
        "properties": {"b": {"type": "boolean"}, "a": {"enum": [1]}},
        "required": ["b", "a"],
    }
    constraints = [
        StructuredOutputsParams(json=schema | {"additionalProperties": False}, disable_any_whitespace=True),
        StructuredOutputsParams(choice=["yes", "no"]),
        StructuredOutputsParams(regex="[0-9]{3}"),
    ]
    each = [SamplingParams(structured_outputs=constraint, max_tokens=None) for constraint in constraints]
    structured, chosen, digits = texts(llm.generate(["He said"] * 3, each))
    assert (len(digits), digits.isdigit()) == (3, True)
    assert list(json.loads(structured)) == ["b", "a"]
    assert chosen in ("yes", "no")


def test_the_models_defaults_apply_only_without_parameters(tmp_path):
    model = copy_model(TINY, tmp_path / "model")
    (model / "generation_config.json").write_text('{"top_k": 1, "temperature": 0.6, "max_new_tokens": 5}')
    llm = load(model, max_model_len=40)
    assert llm.get_default_sampling_params() == SamplingParams(top_k=1, temperature=0.6, max_tokens=5)
    case = cases_of(TINY)[1]
    assert llm.generate(case["prompt"])[0].outputs[0].token_ids == case["greedy"][:5]
    (output,) = llm.generate(case["prompt"], SamplingParams(max_tokens=None, n=2, ignore_eos=True))
    assert [len(sample.token_ids) for sample in output.outputs] == [35, 35]
    assert output.outputs[0].token_ids != output.outputs[1].token_ids


def test_the_prefix_cache_lasts_until_it_is_reset(llm):
    def cached():
        return llm.generate(list(range(1, 41)), SamplingParams(max_tokens=1, n=2))[0].num_cached_tokens

    assert [cached(), cached()] == [0, 32]
    llm.reset_prefix_cache()
    assert cached() == 0


def test_scores_equal_those_of_transformers(llm):
    cases = cases_of(TINY)[1:4]
    scores = llm.score_prompt([case["prompt"] for case in cases])
    assert [score.logprob for score in scores] == pytest.approx(
        [sum(c["prompt_logprobs"]) for c in cases], abs=1e-3
    )
    assert [score.scored_tokens for score in scores] == [len(case["prompt"]) - 1 for case in cases]
    assert scores[0].perplexity == pytest.approx(math.exp(-np.mean(cases[0]["prompt_logprobs"])), rel=1e-3)

    prompt, likely = TOKENIZER.decode(cases[0]["prompt"]), TOKENIZER.decode(cases[0]["greedy"][:3])
    (output,) = llm.score_choices(prompt, [" zebra crossing", likely])
    assert (output.text, output.scores[1].text, output.scores[1].tokens) == (likely, likely, 3)
    assert output.scores[1].logprob == pytest.approx(sum(cases[0]["greedy_logprobs"][:3]), abs=1e-3)
    assert sum(score.probability for score in output.scores) == pytest.approx(1)

    each = llm.score_choices([CHAT, "He"], [["yes", "no"], [" was", " were", " am"]])
    assert [len(output.scores) for output in each] == [2, 3]
    assert each[0].text == max(each[0].scores, key=lambda score: score.probability).text


@pytest.mark.parametrize(
    ("prompts", "params", "kind", "message"),
    [
        (["a", ""], GREEDY, ValueError, "prompt 1: the prompt is empty"),
        (["a", [1] * 600], GREEDY, ValueError, "prompt 1: the prompt has 600 tokens"),
        (["a", math.nan], GREEDY, ValueError, "prompt 1"),
        (["a", None], GREEDY, ValueError, "prompt 1"),
        (["a", "\ud800"], GREEDY, ValueError, "prompt 1"),
        ([["a"]], GREEDY, ValueError, "must hold token ids"),
        (CHAT, GREEDY, ValueError, "give conversations to chat"),
        ({"prompt": "a", "multi_modal_data": {"image": 1}}, GREEDY, ValueError, "multi_modal_data"),
        ({"a", "b"}, GREEDY, TypeError, "not set"),
        ("a", SamplingParams(top_p=2), ValueError, "top_p"),
        ("a", [GREEDY] * 2, ValueError, "1 prompts, but 2"),
        ("a", {"temperature": 0}, TypeError, "SamplingParams"),
    ],
)
def test_a_wrong_call_is_refused_and_the_model_goes_on(llm, prompts, params, kind, message):
    with pytest.raises(kind, match=message):
        llm.generate(prompts, params)
    assert llm.generate([1900], GREEDY)[0].outputs[0].token_ids == cases_of(TINY)[0]["greedy"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"max_modle_len": 64}, "max-modle-len"),
        ({"enforce_eagre": False}, "enforce-eagre"),
        ({"enable_lora": True}, "not supported"),
        ({"tensor_parallel_size": 2}, "rank"),
        ({"max_model_len": 513}, "512 positions"),
    ],
)
def test_wrong_settings(settings, message):
    with pytest.raises(ValueError, match=message):
        load(**settings)


def test_vllms_settings(capfd):
    arguments = EngineArgs(
        model=TINY, device="cpu", dtype="half", enable_prefix_caching=False, trust_remote_code=True
    )
    llm = LLM(**dataclasses.asdict(arguments), enable_sleep_mode=True, enable_lora=False, swap_space=4)
    assert [llm.generate(list(range(1, 41)))[0].num_cached_tokens for _ in range(2)] == [0, 0]
    log = capfd.readouterr().err
    assert "float16" in log
    assert "note: ignoring vLLM's --trust-remote-code" in log

    load(enable_prefix_caching=True, enforce_eager=False, reproducible=False, max_model_len="0.1k").close()
    log = capfd.readouterr().err
    assert "context 100;" in log
    assert "reproducible" not in log


def test_random_weights_with_a_tokenizer():
    llm = load(load_format="dummy", tokenizer=TINY)
    llm.load_weights(TINY)
    case = cases_of(TINY)[2]
    assert texts(llm.generate(TOKENIZER.decode(case["prompt"]), GREEDY)) == [TOKENIZER.decode(case["greedy"])]


def test_a_misspelt_parameter_is_refused():
    with pytest.raises(AttributeError):
        SamplingParams().max_token = 5


def test_a_request_that_fails_while_it_runs_loses_no_other():
    llm = load(num_gpu_blocks_override=2)
    impossible = SamplingParams(
        structured_outputs=StructuredOutputsParams(choice=["yes"]), allowed_token_ids=[5]
    )
    with pytest.raises(GenerationError, match="2 of 3 requests failed") as caught:
        llm.generate([[1900]] * 3, [impossible, GREEDY, dataclasses.replace(GREEDY, max_tokens=100)])
    first, good, last = caught.value.outputs
    assert (first, good.outputs[0].token_ids, last) == (None, cases_of(TINY)[0]["greedy"], None)
    assert "no token" in caught.value.errors[0]
    assert "outgrew the 32 tokens" in caught.value.errors[2]


def test_ctrl_c_ends_a_call_while_other_threads_run(llm, request):
    # A shell's background job starts with SIGINT ignored, and Python then installs no handler.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, previous))
    # The timer's thread can send the signal only if the call has released the GIL. The call would take hours.
    threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        llm.generate(["It was"] * 50, SamplingParams(n=10000, max_tokens=400, ignore_eos=True))
    check_equals_transformers(llm)


def test_models_side_by_side_and_from_several_threads(llm):
    with ThreadPoolExecutor(3) as pool:
        other = pool.submit(load).result()
        list(pool.map(check_equals_transformers, [llm, other, other]))
    other.close()
    with pytest.raises(RuntimeError, match="closed"):
        other.generate("It")
