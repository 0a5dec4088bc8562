"""Streams, CUDA Graphs and devices."""

from __future__ import annotations

import subprocess
import sys

import pytest

from places import attend, attend_causally

torch = pytest.importorskip("torch")


def test_the_module_loads_no_cublas_that_could_displace_pytorchs(gpu_place):
    code = "import infer_dist_attention; print(open('/proc/self/maps').read())"
    mapped = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert "_native" in mapped
    assert "libcublas" not in mapped


@pytest.mark.parametrize("how", ["current", "object", "handle"])
def test_work_goes_to_the_callers_stream(gpu_place, how):
    source, k, v = gpu_place.random(1, 3, 4, 64), gpu_place.random(1, 9, 2, 64), gpu_place.random(1, 9, 2, 64)
    q = torch.zeros_like(source)
    attention = gpu_place.attention()
    attention.plan(query_lengths=3, kv_lengths=[9])
    attention.run(q, k, v)  # loading a kernel may wait for every stream
    stream = torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(100_000_000)  # on any other stream, the run would read the zeros
        q.copy_(source)
    given = {"current": None, "object": stream, "handle": stream.cuda_stream}[how]
    with torch.cuda.stream(stream if given is None else None):
        out = attention.run(q, k, v, stream=given)
    stream.synchronize()
    gpu_place.check(out, attend(source, k, v))


def test_a_graph_replays_each_new_plan(gpu_place):
    q, k, v = (gpu_place.random(48, heads, 64) for heads in (4, 2, 2))
    caches = [gpu_place.random(40, 16, 2, 64) for _ in "kv"]
    pages = torch.randperm(40, generator=torch.Generator().manual_seed(0)).reshape(4, 10)
    attention = gpu_place.attention(page_size=16, causal=True)
    attention.reserve(sequences=4, queries=48, pages=40)
    attention.plan(query_lengths=1, kv_lengths=[1], packed=True, page_table=pages[:1])
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        attention.append(k, v, *caches)
        out = attention.run(q, *caches)

    for queries, keys in [([40, 1, 1, 6], [150, 160, 3, 6]), ([1, 1], [17, 99]), ([48], [48])]:
        attention.plan(query_lengths=queries, kv_lengths=keys, packed=True, page_table=pages)
        k.normal_()
        graph.replay()
        for index, (count, length) in enumerate(zip(queries, keys, strict=True)):
            rows = slice(sum(queries[:index]), sum(queries[: index + 1]))
            own_k, own_v = (cache[pages[index]].flatten(0, 1)[:length] for cache in caches)
            assert torch.equal(own_k[-count:], k[rows])
            gpu_place.check(out[rows], attend_causally(q[rows], own_k, own_v))

    with pytest.raises(ValueError, match="5 sequences do not fit"):
        attention.plan(query_lengths=1, kv_lengths=[1] * 5, packed=True, page_table=[[0]] * 5)
    with pytest.raises(ValueError, match="captured launch's k_cache has 40 pages"):
        attention.plan(query_lengths=1, kv_lengths=[1], packed=True, page_table=[[40]])


def test_a_capture_survives_a_refused_plan_and_a_collected_object(gpu_place):
    q, k = gpu_place.random(1, 1, 4, 64), gpu_place.random(1, 9, 2, 64)
    attention, other = gpu_place.attention(), gpu_place.attention()
    attention.plan(query_lengths=1, kv_lengths=[9])
    other.plan(query_lengths=1, kv_lengths=[9])
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        with pytest.raises(ValueError, match="stream is being captured"):
            attention.plan(query_lengths=1, kv_lengths=[5])
        del other
        out = attention.run(q, k, k)
    graph.replay()
    gpu_place.check(out, attend(q, k, k))


def test_tensors_on_the_wrong_device_are_refused(gpu_place):
    q, k = gpu_place.random(1, 1, 4, 64), gpu_place.random(1, 9, 2, 64)
    attention, on_cpu = gpu_place.attention(), gpu_place.attention(device="cpu")
    with pytest.raises(ValueError, match="kv_lengths lies on cuda:0, not on the CPU"):
        attention.plan(query_lengths=1, kv_lengths=gpu_place.put([9], "int32"))
    attention.plan(query_lengths=1, kv_lengths=torch.tensor([9]).pin_memory())
    on_cpu.plan(query_lengths=1, kv_lengths=[9])
    with pytest.raises(ValueError, match="v lies on the CPU, not on cuda:0"):
        attention.run(q, k, k.cpu())
    with pytest.raises(ValueError, match="q lies on cuda:0, not on the CPU"):
        on_cpu.run(q, k, k)
    gpu_place.check(attention.run(q, k, k), attend(q, k, k))
