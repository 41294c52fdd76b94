"""Starts a private daemon from the binaries in this package's wheel."""

from __future__ import annotations

import importlib.metadata
import json
import os
import shutil
import subprocess
import tempfile
import weakref
from contextlib import suppress

from .types import RequestError


class PrivateDaemon:
    """The daemon stops when this is closed, or when this process ends in any way."""

    def __init__(self, flags: dict[str, object]) -> None:
        temporary = None if flags.get("state") else tempfile.mkdtemp(prefix="judged-")
        flags = {**flags, "state": flags.get("state") or temporary}
        arguments = [f"--{name}={value}" for name, value in flags.items() if value is not None]
        command = [find_judgectl(), "--local", "--json", *arguments, "serve"]
        # It has its own session, so that Ctrl-C in a notebook does not stop it.
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True)
        self.close = weakref.finalize(self, stop, process, temporary, os.getpid())
        assert process.stdout
        line = process.stdout.readline()
        if not line.startswith(b'{"socket"'):
            fault = json.loads(line + process.stdout.read() or b"{}")
            self.close()
            raise RequestError(fault.get("code", "no_daemon"), fault.get("detail", "the private daemon did not start"))
        self.socket: str = json.loads(line)["socket"]


def stop(process: subprocess.Popen[bytes], temporary: str | None, owner: int) -> None:
    # A forked worker can use the daemon, but does not own it.
    if os.getpid() != owner:
        return
    # Such a worker also keeps the pipe open, so this sends a line instead of only closing it.
    process.communicate(b"\n")
    if temporary:
        shutil.rmtree(temporary, ignore_errors=True)


def find_judgectl() -> str:
    with suppress(importlib.metadata.PackageNotFoundError):
        for file in importlib.metadata.files("judged") or ():
            if file.name == "judgectl" and os.path.exists(path := str(file.locate())):
                return path
    if found := shutil.which("judgectl"):
        return found
    raise RequestError("no_daemon", "judgectl is neither in this package nor on the PATH")
