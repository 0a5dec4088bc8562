"""Each case reaches the kernels as it is meant. tests/kernels/attention checks their combinations."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from infer_dist_attention import merge
from places import attend, attend_causally, distances, log_sum_exp, scores_of, softmax, weigh, wide


def batch_of_two(place, queries=5, keys=21, **settings):
    attention = place.attention(**settings)
    attention.plan(query_lengths=queries, kv_lengths=[keys, keys])
    return (
        attention,
        place.random(2, queries, 4, 64),
        place.random(2, keys, 2, 64),
        place.random(2, keys, 2, 64),
    )


@pytest.mark.parametrize("q_layout", ["NHD", "HND"])
@pytest.mark.parametrize("kv_layout", ["NHD", "HND"])
@pytest.mark.parametrize("packed", [False, True])
def test_layouts_order_every_tensor(place, q_layout, kv_layout, packed):
    def arranged(array, layout):
        array = array.swapaxes(1, 2) if layout == "HND" else array
        return array[0] if packed else array

    q, k, v = place.random(1, 5, 4, 64), place.random(1, 9, 2, 64), place.random(1, 9, 2, 32)
    bias, lse = place.random(1, 5, 4, 9), place.full((1, 5, 4))
    attention = place.attention(value_size=32, q_layout=q_layout, kv_layout=kv_layout)
    attention.plan(query_lengths=5, kv_lengths=[9], packed=packed, packed_kv=packed)
    out = attention.run(
        arranged(q, q_layout),
        arranged(k, kv_layout),
        arranged(v, kv_layout),
        bias=arranged(bias, q_layout),
        lse=arranged(lse, q_layout),
    )
    scores = scores_of(q, k) + wide(bias)
    place.check(out, arranged(weigh(softmax(scores), v), q_layout))
    place.check(lse, log_sum_exp(scores))


@pytest.mark.parametrize("starts", [None, [1, 6, 7]])
def test_packed_batch_with_an_empty_sequence(place, starts):
    queries, keys = [4, 0, 3], [6, 0, 3]
    q, k, v = place.random(11, 4, 64), place.random(12, 2, 64), place.random(12, 2, 64)
    attention = place.attention(causal=True)
    kv_starts = starts and [0, 8, 9]
    attention.plan(
        query_lengths=queries,
        kv_lengths=keys,
        packed=True,
        packed_kv=True,
        query_starts=starts,
        kv_starts=kv_starts,
    )
    expected = np.zeros(q.shape)
    for row, count, key, length in zip(
        starts or [0, 4, 4], queries, kv_starts or [0, 6, 6], keys, strict=True
    ):
        own = slice(key, key + length)
        expected[row : row + count] = attend_causally(q[row : row + count], k[own], v[own])
    place.check(attention.run(q, k, v), expected)


def test_cache_indices_and_a_column_major_v(place):
    q, k = place.random(2, 1, 4, 64), place.random(3, 16, 2, 64)
    v = place.random(3, 64, 2, 16).swapaxes(1, 3)
    attention = place.attention(splits=2)
    attention.plan(query_lengths=1, kv_lengths=np.array([9, 4]), cache_indices=[2, 0], kv_starts=[3, 0])
    out = attention.run(q, k, v)
    place.check(out[0], attend(q[0], k[2, 3:12], v[2, 3:12]))
    place.check(out[1], attend(q[1], k[0, :4], v[0, :4]))


def test_an_empty_batch_and_an_empty_cache(place):
    attention = place.attention()
    none = place.random(0, 2, 64)
    attention.plan(query_lengths=[], kv_lengths=[], packed=True, packed_kv=True)
    assert tuple(attention.run(place.random(0, 4, 64), none, none).shape) == (0, 4, 64)
    attention.plan(query_lengths=2, kv_lengths=[0], packed=True, packed_kv=True)
    out, lse = place.full((2, 4, 64), dtype=place.dtype), place.full((2, 4))
    assert attention.run(place.random(2, 4, 64), none, none, out=out, lse=lse) is out
    assert not wide(out).any()
    assert (wide(lse) == -np.inf).all()


@pytest.mark.parametrize("form", ["lists", "table", "csr", "device table", "device list"])
def test_paged_cache(place, form):
    rows, table, flat = [[5, 1, 3], [2]], [[5, 1, 3], [2, 99, -7]], [5, 1, 3, 2]
    in_plan, in_run = {
        "lists": ({"page_table": rows}, {}),
        "table": ({"page_table": np.asfortranarray(table)}, {}),
        "csr": ({"page_offsets": [0, 3, 4], "page_indices": np.array(flat, np.int32)}, {}),
        "device table": ({}, {"page_table": place.put(table, "int32")}),
        "device list": ({"cache_indices": [0, 3]}, {"page_table": place.put(flat, "int32")}),
    }[form]
    q, k, v = place.random(4, 4, 64), place.random(6, 16, 2, 64), place.random(6, 16, 2, 64)
    attention = place.attention(page_size=16, causal=True)
    attention.plan(query_lengths=[3, 1], kv_lengths=[48, 16], packed=True, **in_plan)
    out = attention.run(q, k, v, lengths=place.put([35, 7], "int32"), **in_run)
    for own, pages, length in zip([slice(0, 3), slice(3, 4)], rows, [35, 7], strict=True):
        keys, values = (cache[pages].reshape(-1, 2, 64)[:length] for cache in (k, v))
        place.check(out[own], attend_causally(q[own], keys, values))


@pytest.mark.parametrize("align", ["bottom_right", "top_left"])
@pytest.mark.parametrize(
    "mask", [{"causal": True}, {"window": (3, 1)}, {"causal": True, "window": (2, None)}]
)
def test_masks(place, align, mask):
    attention, q, k, v = batch_of_two(place, align=align, **mask)
    left, right = mask.get("window", (99, 0))
    distance = distances(5, 21, align == "top_left")
    place.check(attention.run(q, k, v), attend(q, k, v, (distance >= -left) & (distance <= (right or 0))))


def test_score_options_and_requested_matrices(place):
    attention, q, k, v = batch_of_two(place)
    slopes, bias = np.array([0.5, 0.25, 0.125, 0.0625]), place.random(1, 5, 1, 21)
    seen = place.generator.random((2, 5, 1, 21)) < 0.7
    results = {name: place.full((2, 5, 4, 21)) for name in ("scores", "probabilities")}
    out = attention.run(
        q,
        k,
        v,
        scale=0.25,
        soft_cap=3,
        alibi_slopes=place.put(slopes, "float32"),
        bias=bias,
        custom_mask=place.put(np.packbits(seen, axis=-1, bitorder="little"), "uint8"),
        **results,
    )
    scores = 3 * np.tanh(2 * scores_of(q, k) / 3) + wide(bias) - slopes[:, None] * abs(distances(5, 21))
    scores = np.where(seen, scores, -np.inf)
    place.check(results["scores"], scores)
    place.check(results["probabilities"], softmax(scores))
    place.check(out, weigh(softmax(scores), v))


def test_dropout_by_a_seed_on_the_host_or_the_device(place):
    attention, q, k, v = batch_of_two(place)

    def draw(**seeds):
        values = place.full((2, 5, 4, 21))
        out = attention.run(q, k, v, dropout=0.25, random_values=values, **seeds)
        place.check(out, weigh(softmax(scores_of(q, k)) * (wide(values) >= 0.25) / 0.75, v))
        return wide(values)

    first = draw(seed=7, offset=2)
    assert (first == draw(seed=place.put(7, "int64"), offset=place.put([2], "int64"))).all()
    assert (first != draw(seed=2**64 - 1, offset=2)).any()
    assert (first != draw(seed=7)).any()


def test_scales_as_numbers_and_tensors(place):
    attention, q, k, v = batch_of_two(place)
    by_head, by_sequence = np.array([0.5, 2.0]), np.array([[0.25], [1.0]])
    out = attention.run(
        q,
        k,
        v,
        q_scale=0.5,
        k_scale=place.put(by_head, "float32"),
        v_scale=place.put(by_sequence, "float32"),
        out_scale=place.put(2.0, "float32"),
    )
    place.check(
        out, 2 * attend(wide(q) / 2, wide(k) * by_head[:, None], wide(v) * by_sequence[..., None, None])
    )


@pytest.mark.parametrize("interleaved", [False, True])
@pytest.mark.parametrize("tables", [False, True])
def test_append_rotates_and_writes_the_last_positions(place, interleaved, tables):
    frequencies = 0.5 ** np.arange(8)
    angles = np.arange(8)[:, None] * frequencies

    def rotated(rows):
        turn = angles[[3, 4, 5], None]
        first, second = (slice(0, 16, 2), slice(1, 16, 2)) if interleaved else (slice(0, 8), slice(8, 16))
        result, pairs = (
            wide(rows),
            (wide(rows)[..., first] + 1j * wide(rows)[..., second]) * np.exp(1j * turn),
        )
        result[..., first], result[..., second] = pairs.real, pairs.imag
        return result

    q, k, v = place.random(3, 4, 64), place.random(3, 2, 64), place.random(3, 2, 64)
    caches = [place.full((3, 2, 4, 64), 0, place.dtype) for _ in "kv"]
    rotary = {"frequencies": place.put(frequencies, "float32")}
    if tables:
        rotary = {
            "cosines": place.put(np.cos(angles), "float32"),
            "sines": place.put(np.sin(angles), "float32"),
        }
        rotary["rotated_q"] = place.random(3, 4, 64)
    expected_q = rotated(q)
    attention = place.attention(page_size=4, kv_layout="HND")
    attention.plan(query_lengths=3, kv_lengths=[8], packed=True, page_table=[[2, 0]])
    lengths = place.put([6], "int32")
    attention.append(k, v, *caches, q=q, lengths=lengths, interleaved=interleaved, v_scale=2, **rotary)

    place.check(rotary.get("rotated_q", q), expected_q)
    for cache, rows in zip(caches, [rotated(k), wide(v) / 2], strict=True):
        expected = np.zeros(cache.shape)
        expected[[2, 0, 0], :, [3, 0, 1]] = rows
        place.check(cache, expected)


@pytest.mark.parametrize("batched", [False, True])
def test_merge_of_two_halves_is_the_whole(place, batched):
    _, q, k, v = batch_of_two(place)
    parts, part_lse = place.full((2, 2, 5, 4, 64)), place.full((2, 2, 5, 4))
    attention = place.attention()
    for index, (start, length) in enumerate([(0, 8), (8, 13)]):
        attention.plan(query_lengths=5, kv_lengths=[length] * 2, kv_starts=[start] * 2)
        attention.run(q, k, v, out=parts[index], lse=part_lse[index])
    rows = slice(None) if batched else 1
    lse = place.full((2, 5, 4))[rows]
    place.check(merge(parts[:, rows], part_lse[:, rows], lse=lse), attend(q, k, v)[rows])
    place.check(lse, log_sum_exp(scores_of(q, k))[rows])


def test_fixed_order_decodes_the_bits_of_a_prefill(place):
    attention, q, k, v = batch_of_two(place, queries=70, keys=1100, causal=True, fixed_order=True)
    whole = attention.run(q, k, v)
    attention.plan(query_lengths=1, kv_lengths=[1100])
    assert (wide(attention.run(q[:1, -1:], k, v)) == wide(whole[:1, -1:])).all()


def test_the_kernel_is_named(place):
    attention, q, k, v = batch_of_two(place, backend="mma_sync" if place.device == "cuda" else "native")
    assert attention.last_kernel is None
    attention.run(q, k, v)
    assert attention.last_kernel == ("mma_sync" if place.device == "cuda" else "cpu")


def test_threads_take_turns_in_one_object(place):
    attention, q, k, v = batch_of_two(place, queries=40, keys=300, threads=2)
    expected = attend(q, k, v)
    with ThreadPoolExecutor(4) as pool:
        for out in pool.map(lambda _: attention.run(q, k, v), range(32)):
            place.check(out, expected)
