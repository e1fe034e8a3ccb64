"""A real Ray cluster on loopback: two nodes of one core each."""

import os
import re
import secrets
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import psutil
from huggingface_hub.constants import HF_HOME

from inshuman.models.weights import get_weights_directory

from .processes import wait_until
from .server import find_free_port

HEAD, SECOND = "127.0.0.2", "127.0.0.3"  # Ray would swap 127.0.0.1 for the machine's public address
CREDENTIALS = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex()}
RAY = Path(sys.executable).with_name("ray")
LOG_LOADS = """
import logging, os
handler = logging.FileHandler(os.path.expanduser("~/loads"), delay=True)
handler.setFormatter(logging.Formatter(os.environ["NODE"] + " %(message)s"))
logging.getLogger("inshuman.models").addHandler(handler)
logging.getLogger("inshuman.models").setLevel(logging.INFO)
"""


def kill_tree(process):
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(process.pid)
        for member in [parent, *parent.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                member.kill()
    process.wait()


def read_model_loads(log_file):
    """Return the node and the role of each model that a worker has loaded."""
    return re.findall(r"(?m)^(\w+) Loading the (\w+) model", log_file.read_text())


@contextmanager
def start_two_nodes():
    # The path must be short, since Ray puts Unix sockets in it.
    with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as directory:
        home = Path(directory)
        address = f"{HEAD}:{find_free_port()}"
        # Without this file Ray queries the cloud metadata addresses, even with usage reporting off.
        (home / "ray_bootstrap_config.yaml").write_text("{}")
        (home / "sitecustomize.py").write_text(LOG_LOADS)
        (home / "loads").touch()
        environment = os.environ | CREDENTIALS | {"HOME": directory, "HF_HOME": HF_HOME}
        environment["INSHUMAN_WEIGHTS"] = str(get_weights_directory())
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, [directory, os.environ.get("PYTHONPATH")]))
        common_flags = ["--block", "--num-cpus=1", "--num-gpus=0", "--object-store-memory=200000000"]
        common_flags.append("--disable-usage-stats")
        head_flags = ["--head", f"--node-ip-address={HEAD}", f"--port={address.rpartition(':')[2]}"]
        head_flags += ["--include-dashboard=false", f"--temp-dir={directory}"]
        flags_by_node = {"head": head_flags, "second": [f"--address={address}", f"--node-ip-address={SECOND}"]}
        nodes = []
        try:
            for name, flags in flags_by_node.items():
                log_file = home / f"{name}.log"
                with log_file.open("w") as log:
                    options = {"env": environment | {"NODE": name}, "cwd": directory, "stdout": log, "stderr": log}
                    nodes.append(subprocess.Popen([RAY, "start", *common_flags, *flags], **options))
                wait_until(lambda log_file=log_file: "runtime started" in log_file.read_text() or nodes[-1].poll())
                assert nodes[-1].poll() is None, log_file.read_text()
            list_model_loads = partial(read_model_loads, home / "loads")
            yield SimpleNamespace(address=address, second=nodes[1], list_model_loads=list_model_loads)
        finally:
            for node in nodes:
                kill_tree(node)
