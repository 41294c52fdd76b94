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
import struct
from importlib import import_module
from typing import Any

from . import values

# What solutions and tests mostly import.
COMMON = ["bisect", "copy", "heapq", "math", "resource", "string"]
MOST_MESSAGE = 16 << 10
# The descriptors of a request come in order, from this one on.
REPORT, GO, END = 3, 4, 16
PR_GET_TID_ADDRESS = 40

# A PyDLL keeps the interpreter's lock, which a child then has too. With one thread, nothing else needs mending.
libc = ctypes.PyDLL(None, use_errno=True)
syscall = libc.syscall
syscall.restype, syscall.argtypes = ctypes.c_long, [ctypes.c_long] * 6


def serve() -> None:
    """Returns only in a child, inside its sandbox and without privileges."""
    warm_up()
    launcher = _socket.socket(fileno=0)
    message = bytearray(MOST_MESSAGE)
    launcher.send(b"\0" + struct.pack("qq", ctypes.addressof(ctypes.c_char.from_buffer(message)), thread_id_address()))
    while size := launcher.recvmsg_into([message], _socket.CMSG_SPACE(4 * (END - REPORT)))[0]:
        outside, inside = json.loads(message[MOST_MESSAGE // 2 : size])
        child = perform(outside)
        if child == 0:
            launcher.detach()
            perform(inside)
            os.write(REPORT, b"%d\n" % os.getpid())
            if not os.read(GO, 1):
                os._exit(1)
            os.closerange(REPORT, END)
            return
        os.closerange(GO, END)
        _, status, usage = os.wait4(child, 0)
        micros = round((usage.ru_utime + usage.ru_stime) * 1e6)
        report(b"ended %d %d %d\n" % (status, micros, usage.ru_maxrss))
        os.close(REPORT)
    os._exit(0)


def warm_up() -> None:
    """What is done here for the first time would otherwise cost each child a copy of the pages that it touches."""
    for name in COMMON:
        import_module(name)
    code = "from typing import List\ndef f(a: List[int], b=0.5):\n    assert [x + 1 for x in a] != b\n    return a, {}"
    for _ in range(20):
        names: dict[str, Any] = {}
        exec(compile(code, "", "exec"), names)  # noqa: S102
        values.decode(values.encode(["", names["f"]([1, 2]), [0.5]]))
    gc.collect()
    gc.freeze()


def thread_id_address() -> int:
    """Where the C library keeps it. It knows nothing of these forks, so the kernel has to write the new one."""
    address = ctypes.c_void_p()
    libc.prctl(PR_GET_TID_ADDRESS, ctypes.byref(address))
    if not address.value or ctypes.c_int.from_address(address.value).value != os.getpid():
        raise OSError("the C library's thread id cannot be found")
    return address.value


def perform(calls: list[Any]) -> int:
    """Gives the result of the last. A failure ends the process."""
    result = 0
    for step, words in calls:
        result = syscall(*words)
        if result < 0:
            report(f"cannot {step}: {os.strerror(ctypes.get_errno())}\n".encode())
            os._exit(1)
    return result


def report(line: bytes) -> None:
    try:
        os.write(REPORT, line)
    except BrokenPipeError:
        # Init has been killed.
        pass
