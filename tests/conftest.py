import json
import os
import shutil
import tempfile
from types import SimpleNamespace

import pytest
from filelock import FileLock
from hypothesis import settings

# Before Prefect is imported: the tests must not find, or write to, the developer's own server.
os.environ["PREFECT_HOME"] = tempfile.mkdtemp(prefix="inshuman-prefect-")
for variable in ("PREFECT_API_URL", "PREFECT_PROFILE", "GEMINI_API_KEY", "OPENAI_API_KEY", "JUDGE_API_KEY"):
    os.environ.pop(variable, None)
os.environ["PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS"] = "120"  # a busy machine needs more than its 20
os.environ["HF_HUB_ETAG_TIMEOUT"] = "300"  # a much larger inherited value overflows in huggingface_hub
os.environ["OMP_WAIT_POLICY"] = "PASSIVE"  # tests run side by side, and idle threads would spin
os.environ["INSHUMAN_WORKSHOP"] = tempfile.mkdtemp(prefix="inshuman-workshop-")

from support.backends import lakefs, location, s3, s3_server  # noqa: F401
from support.judge import FakeJudge
from support.memoization import NetworkMemo
from support.paper_weights import paper_models
from support.photos import write_inputs
from support.services import KEY, FakeGemini, FakeOpenAi

import inshuman
from inshuman.cli.main import run
from inshuman.tasks.execution import processes

processes.MAX_THREADED_CORE_COUNT = 1024  # worker processes would not see the tests' patches
settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def network_memo(tmp_path_factory, worker_id):
    base_directory = tmp_path_factory.getbasetemp()
    directory = (base_directory if worker_id == "master" else base_directory.parent) / "network-outputs"
    directory.mkdir(exist_ok=True)
    with pytest.MonkeyPatch.context() as monkeypatch:
        yield NetworkMemo(directory, monkeypatch)


@pytest.fixture(scope="session")
def inputs(tmp_path_factory):
    """Four people photos and three scenes, and a store that has built them with `cutout`."""
    directory = tmp_path_factory.mktemp("inputs")
    people_images = write_inputs(directory, people=4, scenes=3)
    people, scenes, store = (directory / name for name in ("people", "scenes", "store"))
    result = inshuman.build(people, scenes, store=store, preset="lite", generator="cutout", test_fraction=0)
    return SimpleNamespace(people=people, scenes=scenes, people_images=people_images, store=store, result=result)


@pytest.fixture(scope="session")
def paper(pytestconfig):
    directory = pytestconfig.cache.mkdir("paper-weights")
    with FileLock(directory / "lock"):
        return paper_models(directory)


@pytest.fixture
def built(inputs, tmp_path):
    """A copy of that store."""
    return shutil.copytree(inputs.store, tmp_path / "built")


@pytest.fixture
def store(inputs, tmp_path):
    """A store with nothing in it but the cache, which spares analysing the inputs again."""
    shutil.copytree(inputs.store / "cache", tmp_path / "store/cache")
    shutil.copy(inputs.store / "inshuman-store.json", tmp_path / "store")
    return tmp_path / "store"


@pytest.fixture
def options(inputs, store):
    base = {"people": inputs.people, "scenes": inputs.scenes, "store": store, "preset": "lite", "test_fraction": 0}
    return base | {"service": {"backoff_seconds": 0.02, "batch_poll_seconds": 0.05}}


def start_service(server_class, name, suffix, inputs, options, monkeypatch, **defaults):
    monkeypatch.setenv(f"{name.upper()}_API_KEY", KEY)
    with server_class(inputs.people_images) as server:
        server.options = options | {"generator": name, "endpoint": server.url + suffix, "budget": 10} | defaults

        def build(*script, **changes):
            server.script = iter(script) if script else server.script
            changes["service"] = options["service"] | changes.get("service", {})
            return inshuman.build(**server.options | changes)

        server.build = build
        yield server
    assert server.violations == []


@pytest.fixture
def gemini(inputs, options, monkeypatch):
    yield from start_service(FakeGemini, "gemini", "", inputs, options, monkeypatch)


@pytest.fixture
def openai(inputs, options, monkeypatch):
    yield from start_service(FakeOpenAi, "openai", "/v1", inputs, options, monkeypatch, price=0.134)


@pytest.fixture
def judge(monkeypatch):
    monkeypatch.setenv("JUDGE_API_KEY", KEY)
    with FakeJudge() as server:
        server.settings = {"model": "seer", "endpoint": f"{server.url}/v1", "input_price": 2, "output_price": 10}
        yield server
    assert server.violations == []


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs a command in an empty directory. Keywords become flags."""
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments, **flags):
        flags = [str(word) for name, value in flags.items() for word in (f"--{name.replace('_', '-')}", value)]
        capsys.readouterr()
        status = run([*map(str, arguments), *flags])
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err, json=json.loads(out) if "--json" in arguments else None)

    return run_command
