"""`infer_dist convert` against safetensors, h5py and HDF5's own tools."""

import json
import os
import shutil
import subprocess
from urllib.parse import unquote

import h5py
import numpy as np
import pytest
import safetensors
import safetensors.numpy

from harness import MODELS, ROOT, TINY, complete, convert, only_error

TYPE_NAMES = {"F32": "float32", "F16": "float16", "BF16": "bfloat16", "I32": "int32", "U8": "uint8"}
TYPE_NAMES["F8_E4M3"] = "float8_e4m3fn"
STORED_TYPES = {"float32": "<f4", "float16": "<f2", "bfloat16": "<u2", "int32": "<i4", "uint8": "u1"}
STORED_TYPES["float8_e4m3fn"] = "u1"


def refusal(source, output, *flags):
    return only_error(convert(source, output, *flags, status=2))


def run_tool(name, *arguments):
    if shutil.which(name) is None:
        pytest.skip(f"{name} is not installed")
    return subprocess.run([name, *arguments], capture_output=True, text=True, check=True, timeout=120)


def read_safetensors(folder):
    """Name -> (type, shape, bytes), for the types that a checkpoint keeps."""
    return {
        name: (TYPE_NAMES[tensor["dtype"]], tuple(tensor["shape"]), bytes(tensor["data"]))
        for path in folder.glob("*.safetensors")
        for name, tensor in safetensors.deserialize(path.read_bytes())
        if tensor["dtype"] in TYPE_NAMES
    }


def read_shards(folder):
    """The same from the pieces' own attributes, without the index."""
    tensors = {}
    for path in folder.glob("shard-*.h5"):
        with h5py.File(path) as shard:
            for name, group in shard.items():
                for piece in group.values():
                    dtype, shape = piece.attrs["dtype"].decode(), tuple(piece.attrs["global_shape"])
                    assert piece.dtype == STORED_TYPES[dtype]
                    _, array = tensors.setdefault(unquote(name), (dtype, np.zeros(shape, piece.dtype)))
                    row, column = piece.attrs["offset"]
                    matrix = array.reshape(-1, shape[-1] if shape else 1)
                    matrix[row : row + piece.shape[0], column : column + piece.shape[1]] = piece[...]
    return {name: (dtype, array.shape, array.tobytes()) for name, (dtype, array) in tensors.items()}


def read_index(folder):
    with h5py.File(folder / "model.h5") as model:
        return json.loads(model["index"][...].tobytes())


@pytest.fixture
def source(tmp_path):
    """A model with extra tensors that have several strips, several dimensions and other types."""
    folder = shutil.copytree(MODELS / "llama_linear", tmp_path / "source")
    random = np.random.default_rng(0)
    extra = {
        "extra/wide": random.normal(size=(150, 1700)).astype(np.float16),
        "extra.experts": random.normal(size=(3, 40, 9)).astype(np.float32),
        "extra.scalar": np.array(7, np.int32),
        "extra.mask": np.ones((1, 1, 4, 4), bool),
    }
    safetensors.numpy.save_file(extra, folder / "extra.safetensors")
    index_path = folder / "model.safetensors.index.json"
    index = json.loads(index_path.read_text())
    index["weight_map"] |= dict.fromkeys(extra, "extra.safetensors")
    index_path.write_text(json.dumps(index))
    (folder / "chat_template.jinja").write_bytes("{{ 'héllo' }}\r\n".encode())
    return folder


@pytest.fixture
def checkpoint(source, tmp_path):
    assert "extra.mask" in convert(source, tmp_path / "checkpoint", "--shards", "3")
    return tmp_path / "checkpoint"


@pytest.mark.parametrize("model", ["llama", "llama_linear", "gpt2"])
@pytest.mark.parametrize("shards", [1, 5])
def test_h5py_finds_what_safetensors_finds(model, shards, tmp_path):
    convert(MODELS / model, tmp_path / "out", "--shards", str(shards))
    assert len(list((tmp_path / "out").iterdir())) == shards + 1
    assert read_shards(tmp_path / "out") == read_safetensors(MODELS / model)


def test_h5py_reads_strips_documents_and_index(source, checkpoint):
    expected = read_safetensors(source)
    assert read_shards(checkpoint) == expected
    listed = {tensor["name"]: tensor for tensor in read_index(checkpoint)["tensors"]}
    assert listed.keys() == expected.keys()
    assert listed["extra/wide"]["tile"] == [64, 567]
    with h5py.File(checkpoint / "model.h5") as model:
        assert model.attrs["format_version"] == 1
        assert {name: data[...].tobytes() for name, data in model["documents"].items()} == {
            name: (source / name).read_bytes()
            for name in ["config.json", "generation_config.json", "chat_template.jinja"]
        }


def test_the_recipe_in_the_manual_works(source, checkpoint):
    manual = (ROOT / "docs/checkpoints.md").read_text()
    recipe = {}
    exec(manual.split("```python\n")[1].split("```")[0], recipe)
    for name, (_, shape, data) in read_safetensors(source).items():
        if "/" not in name:
            array = recipe["read_tensor"](checkpoint, name)
            assert (array.shape, array.tobytes()) == (shape, data)


def test_h5dump_reads_every_file(checkpoint):
    for path in checkpoint.iterdir():
        result = run_tool("h5dump", path)
        assert result.stderr == ""
        assert "infer_dist checkpoint" in result.stdout
        assert ("global_shape" in result.stdout) == (path.name != "model.h5")


def test_resharding_keeps_data_and_identity(source, checkpoint, tmp_path):
    convert(checkpoint, tmp_path / "resharded", "--shards", "7")
    assert read_shards(tmp_path / "resharded") == read_safetensors(source)
    assert read_index(tmp_path / "resharded")["identity"] == read_index(checkpoint)["identity"]


@pytest.mark.parametrize("options", [[], ["-f", "SHUF", "-f", "GZIP=1"]], ids=["plain", "compressed"])
def test_repacked_files_load(options, source, checkpoint, tmp_path):
    (tmp_path / "repacked").mkdir()
    for path in checkpoint.iterdir():
        run_tool("h5repack", *options, path, tmp_path / "repacked" / path.name)
    with h5py.File(tmp_path / "repacked/shard-00003-of-00003.h5") as shard:
        filters = {piece.compression for group in shard.values() for piece in group.values()}
    assert ("gzip" in filters) == bool(options)
    convert(tmp_path / "repacked", tmp_path / "out")
    assert read_shards(tmp_path / "out") == read_safetensors(source)


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_a_piece_rewritten_by_h5py_is_verified(compression, source, checkpoint, tmp_path):
    path = checkpoint / "shard-00001-of-00003.h5"
    with h5py.File(path, "r+") as shard:
        group = shard["extra%2Fwide"]
        values, attributes = group["0_567"][...], dict(group["0_567"].attrs)
        del group["0_567"]
        group.create_dataset("0_567", data=values, dtype=">f2", compression=compression)
        group["0_567"].attrs.update(attributes)
    convert(checkpoint, tmp_path / "out")
    assert read_shards(tmp_path / "out") == read_safetensors(source)

    with h5py.File(path, "r+") as shard:
        shard["extra%2Fwide/0_567"][3, 3] += 1
    message = refusal(checkpoint, tmp_path / "refused")
    assert path.name in message
    assert "extra/wide" in message
    assert not list(tmp_path.glob("*refused*"))


@pytest.mark.parametrize("dataset", ["documents/config.json", "index", "checksums"])
def test_an_edited_model_file_is_refused(dataset, checkpoint, tmp_path):
    with h5py.File(checkpoint / "model.h5", "r+") as model:
        model[dataset][5] = int(model[dataset][5]) ^ 1
    message = refusal(checkpoint, tmp_path / "out")
    assert "model.h5" in message
    assert dataset in message


def test_a_small_file_cannot_claim_a_huge_document(checkpoint, tmp_path):
    with h5py.File(checkpoint / "model.h5", "r+") as model:
        del model["documents/config.json"]
        model.create_dataset("documents/config.json", shape=(1 << 50,), dtype="u1", chunks=(1024,))
    assert "wrong size" in refusal(checkpoint, tmp_path / "out")


def test_a_newer_version_is_refused(checkpoint, tmp_path):
    with h5py.File(checkpoint / "model.h5", "r+") as model:
        model.attrs["format_version"] = 2
    assert "version 2" in refusal(checkpoint, tmp_path / "out")


def test_a_cut_file_of_either_kind_names_file_and_tensor(source, checkpoint, tmp_path):
    for path in [source / "model-00002-of-00003.safetensors", checkpoint / "shard-00002-of-00003.h5"]:
        os.truncate(path, path.stat().st_size - 1)
        message = refusal(path.parent, tmp_path / "out")
        assert path.name in message
        assert 'tensor "' in message


def test_only_a_checkpoint_is_overwritten_and_only_when_asked(source, checkpoint):
    assert "--overwrite" in refusal(MODELS / "gpt2", checkpoint)
    assert "source itself" in refusal(checkpoint, checkpoint, "--overwrite")
    assert "not replaced" in refusal(checkpoint, source, "--overwrite")
    assert read_shards(checkpoint) == read_safetensors(source)
    convert(MODELS / "gpt2", checkpoint, "--overwrite")
    assert read_shards(checkpoint) == read_safetensors(MODELS / "gpt2")


def test_random_weights_are_those_of_a_dummy_job_and_keep_the_tokenizer():
    convert(TINY, "random", "--load-format", "dummy")
    request = {"prompt": [1, 5, 9], "max_tokens": 8, "logprobs": 0, "ignore_eos": True}
    stored, from_text = complete("random", [request, request | {"prompt": "It is", "echo": True}])
    (made,) = complete(TINY, [request], "--load-format", "dummy")
    assert stored["logprobs"]["token_logprobs"] == pytest.approx(made["logprobs"]["token_logprobs"], abs=1e-4)
    assert from_text["text"].startswith("It is")
