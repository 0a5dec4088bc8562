import pytest

pytest.importorskip("onnx")
pytest.importorskip("onnxruntime")
onnx_backend = pytest.importorskip("infer_dist.onnx_backend")


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if not onnx_backend.supports_device(request.param.upper()):
        pytest.skip("there is no GPU")
    return request.param


@pytest.fixture(autouse=True)
def own_tuning_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("INFER_DIST_CACHE", str(tmp_path_factory.getbasetemp() / "tuning"))
