"""An interpreter that has started, and forks once for each execution. It never reads a candidate or a test.

It has a launcher's privileges, and decides nothing: `sys::launch::forker` sends the system calls that take a child
into its sandbox, and says what the messages hold.
"""

from __future__ import annotations

import _socket
import ctypes
import gc
import json
import os
import sys
from importlib import import_module
from typing import Any

# What solutions and tests mostly import.
COMMON = ["bisect", "copy", "heapq", "math", "string"]
MOST_MESSAGE = 16 << 10
# The descriptors of a request come in order, from this one on.
REPORT, GO, END = 3, 4, 16

# A PyDLL keeps the interpreter's lock, which a child then has too.
syscall = ctypes.PyDLL(None, use_errno=True).syscall
syscall.restype, syscall.argtypes = ctypes.c_long, [ctypes.c_long] * 6


def serve() -> None:
    """Returns only in a child, inside its sandbox and without privileges."""
    for name in COMMON:
        import_module(name)
    launcher = _socket.socket(fileno=0)
    message = ctypes.create_string_buffer(MOST_MESSAGE)
    gc.collect()
    gc.freeze()
    launcher.send(b"\0" + ctypes.addressof(message).to_bytes(8, sys.byteorder))
    while launcher.recvmsg_into([message], _socket.CMSG_SPACE(4 * (END - REPORT)))[0]:
        outside, inside = json.loads(message[MOST_MESSAGE // 2 :].partition(b"\0")[0])  # type: ignore[attr-defined]
        child = perform(outside)
        if child == 0:
            # The C library knows nothing of the first child, and only an orphan passes to init.
            if os.fork():
                os._exit(0)
            launcher.detach()
            perform(inside)
            os.write(REPORT, b"%d" % os.getpid())
            os.close(REPORT)
            if not os.read(GO, 1):
                os._exit(1)
            os.closerange(REPORT, END)
            return
        os.waitpid(child, 0)
        os.closerange(REPORT, END)
    os._exit(0)


def perform(calls: list[Any]) -> int:
    """Gives the result of the last. A failure ends the process."""
    result = 0
    for step, words in calls:
        result = syscall(*words)
        if result < 0:
            try:
                os.write(REPORT, f"cannot {step}: {os.strerror(ctypes.get_errno())}".encode())
            finally:
                os._exit(1)
    return result
