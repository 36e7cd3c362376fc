"""Scripts in processes of their own, forked from a server that has imported torch once for all."""

import multiprocessing
import os
import runpy
import sys
import tempfile
from pathlib import Path

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["torch", "torch._dynamo", "torch.distributed.run"])


def run_script(text, ranks=1):
    """The exit status, and what was printed. Several ranks are started by torchrun."""
    with tempfile.TemporaryDirectory() as folder:
        script, printed = Path(folder, "script.py"), Path(folder, "printed")
        script.write_text(text)
        process = _CONTEXT.Process(target=_run, args=(script, printed, ranks))
        process.start()
        process.join()
        return process.exitcode, printed.read_text()


def _run(script, printed, ranks):
    with printed.open("a") as file:
        os.dup2(file.fileno(), sys.stdout.fileno())
    if ranks == 1:
        runpy.run_path(str(script), run_name="__main__")
        return
    from torch.distributed import run

    os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    launch = ["--standalone", "--local-addr=127.0.0.1", f"--nproc-per-node={ranks}"]
    run.main([*launch, "--start-method=fork", "--run-path", str(script)])
