"""A running interpreter that forks once for each execution. It never reads a candidate or a test.

It has a launcher's privileges, and decides nothing: `sys::launch::zygote` sends the system calls that take a child
into its sandbox, and documents the messages.
"""

from __future__ import annotations

import _socket
import ctypes
import gc
import json
import os
import site
import struct
import sys
from collections.abc import Callable
from importlib import import_module
from importlib.machinery import PathFinder
from typing import Any

from .rehearsal import rehearse

# The modules that solutions and tests import most often.
COMMON = ["bisect", "copy", "heapq", "math", "resource", "string"]
MAX_MESSAGE = 16 << 10
# A request's descriptors get consecutive numbers, starting at REPORT.
REPORT, GO, END = 3, 4, 16
PR_GET_TID_ADDRESS = 40

# A PyDLL holds the GIL during a call, so a forked child holds it too. With only one thread, no other state needs repair
# after a fork.
libc = ctypes.PyDLL(None, use_errno=True)
syscall = libc.syscall
syscall.restype, syscall.argtypes = ctypes.c_long, [ctypes.c_long] * 6


def serve() -> None:
    """Returns only in a child, inside its sandbox and without privileges."""
    has_site_code = prepare_site()
    warm_up()
    launcher = _socket.socket(fileno=0)
    message = bytearray(MAX_MESSAGE)
    launcher.send(b"\0" + struct.pack("qq", ctypes.addressof(ctypes.c_char.from_buffer(message)), thread_id_address()))
    while size := launcher.recvmsg_into([message], _socket.CMSG_SPACE(4 * (END - REPORT)))[0]:
        outside, inside = json.loads(message[MAX_MESSAGE // 2 : size])
        child = perform(outside)
        if child == 0:
            launcher.detach()
            perform(inside)
            os.write(REPORT, b"%d\n" % os.getpid())
            if not os.read(GO, 1):
                os._exit(1)
            os.closerange(REPORT, END)
            if has_site_code():
                load_site()
            return
        os.closerange(GO, END)
        _, status, usage = os.wait4(child, 0)
        micros = round((usage.ru_utime + usage.ru_stime) * 1e6)
        report(b"ended %d %d %d\n" % (status, micros, usage.ru_maxrss))
        os.close(REPORT)
    os._exit(0)


def prepare_site() -> Callable[[], bool]:
    """Does the part of `site` that runs no one else's code.

    Returns a function with which a child finds out whether there is more to do. Its sandbox usually hides the packages.
    """
    site.setquit()
    site.setcopyright()
    site.sethelper()
    settings = os.path.join(os.path.dirname(os.path.dirname(sys.executable)), "pyvenv.cfg")
    if "JUDGED_PYTHONPATH" in os.environ or os.path.exists(settings):
        return lambda: True
    folders = [folder for folder in site.getsitepackages() if os.path.isdir(folder)]
    hook = getattr(PathFinder.find_spec("sitecustomize"), "origin", "")
    return lambda: os.access(hook, os.F_OK) or any(os.access(it, os.F_OK) and os.listdir(it) for it in folders)


def load_site() -> None:
    """Makes the installed packages importable, as the start of an ordinary interpreter does."""
    if search_path := os.environ.pop("JUDGED_PYTHONPATH", None):
        os.environ["PYTHONPATH"] = search_path
        sys.path[1:1] = search_path.split(os.pathsep)
    site.main()


def warm_up() -> None:
    """Runs common code before any fork. Otherwise each child would have to copy the pages that a first use writes."""
    for name in COMMON:
        import_module(name)
    for _ in range(10):
        rehearse()
    gc.collect()
    gc.freeze()
    # Each fork copies the page tables, and compiling the harness has left many free pages in them.
    getattr(libc, "malloc_trim", int)(0)


def thread_id_address() -> int:
    """Returns the address at which the C library keeps the thread id.

    The library does not know about these forks, so the kernel has to write each child's id there.
    """
    address = ctypes.c_void_p()
    libc.prctl(PR_GET_TID_ADDRESS, ctypes.byref(address))
    if not address.value or ctypes.c_int.from_address(address.value).value != os.getpid():
        raise OSError("the C library's thread id cannot be found")
    return address.value


def perform(calls: list[Any]) -> int:
    """Makes the system calls, and returns the result of the last one. A failure ends the process."""
    result = 0
    for step, number, arguments in calls:
        result = syscall(number, *arguments)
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
