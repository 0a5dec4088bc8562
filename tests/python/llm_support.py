"""What the tests of infer_dist.LLM share. Scripts that they start under mpirun import it too."""

import json
import shutil
from pathlib import Path

from infer_dist import LLM, SamplingParams

ROOT = Path(__file__).parents[2]
TINY = ROOT / "examples/tiny-llama"
MODELS = ROOT / "tests/fixtures/models"
TEMPLATE = "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}{{ opening }}assistant:"
GREEDY = SamplingParams(temperature=0, max_tokens=12, ignore_eos=True, logprobs=0)
# Keeps a model from taking the whole GPU, so that several fit side by side.
SMALL = {"dtype": "float32", "num_gpu_blocks_override": 128, "max_num_seqs": 8, "max_num_batched_tokens": 256}


def load(model=TINY, device="cpu", **settings):
    return LLM(model, device=device, **SMALL | settings)


def cases_of(model):
    return json.loads((model / "expected.json").read_text())["cases"]


def answers(llm, model=TINY):
    """The greedy tokens for the model's recorded prompts, and their log-probabilities."""
    outputs = llm.generate([case["prompt"] for case in cases_of(model)], GREEDY)
    samples = [output.outputs[0] for output in outputs]
    scores = [
        entry[token].logprob for s in samples for token, entry in zip(s.token_ids, s.logprobs, strict=True)
    ]
    return [sample.token_ids for sample in samples], scores


def check_same(ours, theirs):
    assert ours[0] == theirs[0]
    assert max(abs(our - their) for our, their in zip(ours[1], theirs[1], strict=True)) < 1e-3


def check_equals_transformers(llm):
    cases = cases_of(TINY)
    recorded = [case["greedy"] for case in cases], [p for case in cases for p in case["greedy_logprobs"]]
    check_same(answers(llm), recorded)


def copy_model(source, folder, **config):
    shutil.copytree(source, folder)
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | config))
    return folder


def edit_tensor(folder, name, edit):
    """Replaces a bfloat16 tensor's bytes with `edit(bytes)`."""
    path = folder / "model.safetensors"
    data = bytearray(path.read_bytes())
    start = 8 + int.from_bytes(data[:8], "little")
    begin, end = (start + offset for offset in json.loads(data[8:start])[name]["data_offsets"])
    data[begin:end] = edit(data[begin:end])
    path.write_bytes(data)


def trained_further(folder):
    """The tiny model with other keys and values in its first layer, which a stale prefix cache would miss."""
    copy_model(TINY, folder)
    for name in "k_proj", "v_proj":
        edit_tensor(folder, f"model.layers.0.self_attn.{name}.weight", lambda data: data[256:] + data[:256])
    return folder
