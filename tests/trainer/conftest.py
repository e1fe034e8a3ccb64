import pytest
from support.tiny_editors import write_tiny_klein, write_tiny_qwen


@pytest.fixture(scope="session")
def tiny_models(tmp_path_factory):
    return {
        "qwen": write_tiny_qwen(tmp_path_factory.mktemp("qwen")),
        "klein": write_tiny_klein(tmp_path_factory.mktemp("klein")),
    }


@pytest.fixture(params=["qwen", "klein"])
def model(request, tiny_models):
    return tiny_models[request.param]
