"""Runs `opdiff` in a process of its own, without the seconds that importing PyTorch takes."""

import multiprocessing
import os
import runpy
import signal
import sys
from pathlib import Path
from subprocess import CompletedProcess

_SERVER = multiprocessing.get_context("forkserver")
_SERVER.set_forkserver_preload(["torch", "torch._dynamo", "opdiff.watching.pytorch.session"])


def _become_opdiff(words, streams, environment):
    os.chdir(streams[0].parent)
    os.environ.update(environment)
    # A shell starts a job in the background with SIGINT ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for number, path in enumerate(streams):
        os.dup2(os.open(path, os.O_RDWR | os.O_CREAT), number)
    sys.stdin = os.fdopen(0)
    sys.argv = ["opdiff", *words]
    runpy.run_module("opdiff", run_name="__main__")


class Fork:
    def __init__(self, words, folder, typed="", environment=None):
        self.words = words
        name = f"rank{(environment or {}).get('RANK', '')}"
        self.streams = [Path(folder, f"{name}.{each}") for each in ("in", "out", "err")]
        for path, text in zip(self.streams, (typed, "", ""), strict=True):
            path.write_text(text)
        arguments = words, self.streams, environment or {}
        self.process = _SERVER.Process(target=_become_opdiff, args=arguments)
        self.process.start()

    def wait(self):
        self.process.join(200)
        self.process.kill()
        printed = [path.read_text() for path in self.streams[1:]]
        return CompletedProcess(self.words, self.process.exitcode, *printed)
