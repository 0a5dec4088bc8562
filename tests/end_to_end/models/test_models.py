"""Whole jobs on the CPU against float32 transformers. `pytest -rP` shows the errors that were measured."""

import shutil

import pytest

from harness import MODELS, TINY, check_equals_transformers, convert, hub_file, read_expected

SMALL = [MODELS / "llama", MODELS / "llama_linear", MODELS / "gpt2", TINY]
each_small_model = pytest.mark.parametrize("model", SMALL, ids=lambda path: path.name)


def cases_of(model):
    return read_expected(model / "expected.json")["cases"]


@each_small_model
@pytest.mark.parametrize("ranks", [None, 3])
def test_a_hugging_face_folder(model, ranks):
    check_equals_transformers(model, cases_of(model), ranks=ranks)


@each_small_model
@pytest.mark.parametrize(("shards", "ranks"), [(1, 2), (5, 3), (3, 1)])
def test_shards_and_ranks_are_independent(model, shards, ranks):
    convert(model, "checkpoint", "--shards", shards)
    check_equals_transformers("checkpoint", cases_of(model), ranks=ranks)


def test_more_ranks_than_kv_heads():
    check_equals_transformers(MODELS / "llama", cases_of(MODELS / "llama"), "-tp", 5, ranks=5)


def test_short_steps_and_a_small_cache_change_nothing():
    sizes = ["--max-num-batched-tokens", 13, "--max-num-seqs", 4, "--num-gpu-blocks-override", 11]
    check_equals_transformers(MODELS / "llama", cases_of(MODELS / "llama"), *sizes, ranks=2)


@pytest.fixture(scope="module")
def published(request, tmp_path_factory):
    """A model from the hub as an HDF5 checkpoint, and its cases, whose prompts are texts."""
    expected = read_expected(MODELS / f"{request.param}_expected.json")
    for name in ["config.json", "tokenizer.json", "model.safetensors"]:
        source = hub_file(expected["model"], name, expected["revision"]).parent
    checkpoint = tmp_path_factory.mktemp("published") / request.param
    convert(source, checkpoint, "--shards", 2)
    yield checkpoint, expected["cases"]
    shutil.rmtree(checkpoint)


@pytest.mark.parametrize("published", ["smollm2"], indirect=True)
@pytest.mark.parametrize("ranks", [1, 2, 3])
def test_published_llama(published, ranks):
    check_equals_transformers(*published, ranks=ranks)


@pytest.mark.parametrize("published", ["gpt2"], indirect=True)
@pytest.mark.parametrize("ranks", [1, 2])
def test_published_gpt2(published, ranks):
    check_equals_transformers(*published, ranks=ranks)
