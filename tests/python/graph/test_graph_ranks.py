"""Sharding and collectives under mpirun: over MPI on the CPU, and over NCCL on one shared GPU.

Each rank runs this file as a script.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from building import Model, assert_close, kernels_of, reference
from exported import EXPORTS, check_decoding, inputs_for, llama
from infer_dist import Graph


@pytest.mark.parametrize("ranks", [2, 3])
def test_ranks(device, ranks, tmp_path):
    settings = {
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        "OMPI_MCA_mpi_yield_when_idle": "1",
    }
    command = [
        "mpirun",
        "--oversubscribe",
        "-np",
        str(ranks),
        sys.executable,
        __file__,
        device,
        str(tmp_path),
    ]
    result = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stderr
    assert len(list(tmp_path.glob("done*"))) == ranks


def sharded_share(graph):
    return int(re.search(r"(\d+)% of the model's weights are sharded", graph.report().summary)[1])


def check_sharding(load, rank):
    for path in EXPORTS:
        if path.name.startswith("resnet"):
            continue
        graph, inputs = load(path), inputs_for(path, 2)
        expected = reference(path, inputs)
        for _ in range(2):
            assert_close(graph.run(inputs), expected)
        assert kernels_of(graph).count("all_reduce") == 4, path
        assert sharded_share(graph) > 60, (path, graph.report().summary)
    assert_close(load(path, dtype="float16").run(inputs), expected, 0.01)
    with pytest.raises(ValueError, match="the ranks were given different inputs"):
        graph.run({name: array + np.float32(rank) for name, array in inputs.items()})

    shares = []
    for outputs in 1, 3:
        graph = load(llama(cached=True, outputs=outputs))
        check_decoding(graph)
        shares.append(sharded_share(graph))
    assert shares[0] > shares[1] > 50  # caches that are outputs keep the K and V projections whole


def check_collectives(load, rank, ranks, dtype):
    m = Model()
    x = m.input("x", [2, 3], dtype)
    turned = m.Transpose(x)
    reductions = [getattr(m, f"AllReduce{kind}")(turned) for kind in ["Sum", "Prod", "Min", "Max", "Avg"]]
    m.Broadcast(x, root=0)  # its result is not used, but the other ranks wait for it
    route = {"source": 1, "destination": 0}
    m.Send(x, **route)
    received = m.Recv(**route, shape=[2, 3], dataType=onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))
    others = [m.ReduceSum(x, communicator=0, noop_with_empty_axes=1), m.Broadcast(x, root=1), received]
    graph = load(m.finish(*reductions, *others, *m.AllGather(x, outputs=ranks), dtype=dtype))
    for run in range(3):
        every = (2 * np.random.default_rng(run).integers(-4, 5, (ranks, 2, 3))).astype(dtype)
        expected = [function(every, axis=0).T for function in [np.sum, np.prod, np.min, np.max, np.mean]]
        expected += [every.sum(axis=0), every[1], every[1] * (rank == 0), *every]
        assert_close(
            graph.run({"x": every[rank]}),
            {f"y{at}": each.astype(dtype) for at, each in enumerate(expected)},
            1e-3,
        )


def check_a_file_for_each_rank(load, rank, ranks, folder):
    m = Model()
    product = m.MatMul(m.input("x", [1, rank + 1]), np.ones((rank + 1, 2), np.float32))
    onnx.save(m.finish(m.AllReduceSum(product)), folder / f"part{rank}.onnx")
    total = load(folder / "part{rank}.onnx").run({"x": np.ones((1, rank + 1), np.float32)})["y0"]
    assert total.tolist() == [[ranks * (ranks + 1) / 2] * 2]


def main(device, folder):
    rank, ranks = (int(os.environ[f"OMPI_COMM_WORLD_{name}"]) for name in ["RANK", "SIZE"])

    def load(model, **settings):
        return Graph(model, device=device, share_gpu=True, distributed_timeout_seconds=60, **settings)

    check_sharding(load, rank)
    for dtype in np.float32, np.float16, np.int64:
        check_collectives(load, rank, ranks, dtype)
    check_a_file_for_each_rank(load, rank, ranks, folder)
    (folder / f"done{rank}").touch()


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
