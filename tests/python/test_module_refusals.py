"""What only Python can get wrong, and that the library's own refusals arrive as ValueError."""

from __future__ import annotations

import json
import re

import numpy as np
import pytest

from infer_dist_attention import merge
from places import Place, wide


def refused(text: str):
    return pytest.raises(ValueError, match=re.escape(text))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"device": "tpu"}, "device is 'tpu'"),
        ({"device": "cuda:99"}, "device is"),
        ({"dtype": np.float64}, "dtype is float64"),
        ({"kv_dtype": "float16"}, "kv_dtype is float16"),
        ({"head_size": 100}, "head_size is 100"),
        ({"head_size": 64.5}, "head_size is 64.5"),
        ({"query_heads": 2**40}, "query_heads is 1099511627776"),
        ({"q_layout": "BSHD"}, "q_layout is 'BSHD', not 'NHD' or 'HND'"),
        ({"kv_layout": None}, "kv_layout is 'None'"),
        ({"align": "left"}, "align is 'left'"),
        ({"backend": "flash"}, "backend is 'flash'"),
        ({"backend": "cudnn"}, "backend needs a GPU"),
        ({"window": 128}, "window is 128, not a pair"),
        ({"window": (-1, None)}, "window[0] is -1"),
        ({"window": (4, 4), "causal": True}, "but causal is set"),
        ({"fixed_order": True, "splits": 2}, "cannot be combined with splits"),
    ],
)
def test_settings(settings, message):
    with refused(message):
        Place("numpy").attention(**settings)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"kv_lengths": 5}, "kv_lengths holds 5, not a list"),
        ({"kv_lengths": [5, -1]}, "kv_lengths holds -1"),
        ({"kv_lengths": [5, 2.5]}, "kv_lengths holds 2.5, not an integer"),
        ({"kv_lengths": np.array([5, 2**32])}, "kv_lengths holds 4294967296, which overflows"),
        ({"kv_lengths": np.ones(2)}, "kv_lengths is neither int32 nor int64"),
        ({"kv_lengths": np.ones((2, 1), int)}, "kv_lengths has 2 axes, not 1"),
        ({"query_lengths": [1]}, "query_lengths has 1 sequences, but kv_lengths has 2"),
        ({"query_lengths": -1}, "query_lengths is -1"),
        ({"packed": True, "query_starts": [0, 0]}, "query rows of sequences 0 and 1 overlap"),
        ({"packed_kv": True}, "packed_kv is set, but the cache is paged"),
        ({"page_table": [[0, 1], [2]]}, "page_table holds -1 as page 1 of sequence 1"),
        ({"page_table": [0, 1]}, "page_table holds 0, not a list"),
        ({"page_offsets": [0, 2, 4]}, "page_indices is missing"),
    ],
)
def test_plans(arguments, message):
    with refused(message):
        Place("numpy").attention(page_size=4).plan(**{"query_lengths": 1, "kv_lengths": [5, 5]} | arguments)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda place: {"q": [1.0]}, "q is a list"),
        (lambda place: {"q": place.random(3, 4, 64)}, "q has 3 axes, not 4; plan's packed"),
        (lambda place: {"k": None}, "k is missing"),
        (lambda place: {"k": place.random(2, 5, 2, 64, dtype="float64")}, "k has a dtype"),
        (lambda place: {"v": place.random(2, 2, 5, 64)}, "v has 5 KV heads, not 2"),
        (lambda place: {"v": place.random(2, 4, 2, 64)}, "v has 4 tokens, but the plan needs 5"),
        (lambda place: {"bias": place.random(3, 5)}, "bias has 2 axes, not 4"),
        (lambda place: {"custom_mask": place.full((2, 3, 4, 5), 1, "bool")}, "custom_mask has a dtype"),
        (lambda place: {"scale": "big"}, "scale is not a number"),
        (lambda place: {"dropout": 0.1}, "seed is missing"),
        (lambda place: {"dropout": 0.1, "seed": -1}, "seed is -1"),
        (lambda place: {"lengths": place.put([5, 5], "int64")}, "lengths is int64, not int32"),
    ],
)
def test_runs(place, change, message):
    attention = place.attention()
    attention.plan(query_lengths=3, kv_lengths=[5, 5])
    out = place.full((2, 3, 4, 64), 7)
    tensors = {"q": place.random(2, 3, 4, 64), "k": place.random(2, 5, 2, 64), "v": place.random(2, 5, 2, 64)}
    with refused(message):
        attention.run(**tensors | change(place), out=out)
    assert (wide(out) == 7).all()


def test_a_read_only_array_is_an_input_but_no_output():
    place = Place("numpy")
    attention = place.attention(kv_heads=4)
    attention.plan(query_lengths=1, kv_lengths=[1])
    frozen = place.random(1, 1, 4, 64)
    frozen.flags.writeable = False
    place.check(attention.run(frozen, frozen, frozen), frozen)
    with refused("out is written, but it is read-only"):
        attention.run(frozen, frozen, frozen, out=frozen)


def test_merge(place):
    parts, part_lse = place.random(2, 3, 5, 4, 64), place.random(2, 3, 5, 4, dtype="float32")
    with refused("part_lse has 1 parts, not 2"):
        merge(parts, part_lse[:1])
    with refused("parts's batch axis cannot be joined"):
        merge(parts[:, :, :2], part_lse)


def test_a_trace_is_json_or_names_its_option(place):
    attention = place.attention()
    attention.plan(query_lengths=1, kv_lengths=[5])
    attention.run(place.random(1, 1, 4, 64), place.random(1, 5, 2, 64), place.random(1, 5, 2, 64))
    try:
        trace = attention.trace()
    except ValueError as error:
        assert "INFER_DIST_ATTENTION_TRACE" in str(error)
    else:
        slices = {event["name"] for event in json.loads(trace)["traceEvents"] if event["ph"] == "X"}
        assert slices == ({"decode", "store"} if place.device == "cuda" else set())
