"""A running interpreter that forks once for each execution. It never reads a candidate or a test.

It has a launcher's privileges, and decides nothing: `sys::launch::zygote` sends the system calls that take a child
into its sandbox, and documents the messages. Every module that it imports makes each fork slower.
"""

import _socket
import ctypes
import gc
import os
import site
import sys
from _struct import Struct

MAX_MESSAGE, DATA = 128 << 10, 2 << 10
COUNTS, CALL, NOTE = Struct("4q"), Struct("6q"), Struct("3q32x")
TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
READY, FAILED, ENDED = range(3)
# A request's descriptors get consecutive numbers, starting at REPORT.
REPORT, GO, END = 3, 4, 16
PR_GET_TID_ADDRESS = 40

# A PyDLL holds the GIL during a call, so a forked child holds it too. With only one thread, no other state needs repair
# after a fork.
libc = ctypes.PyDLL(None, use_errno=True)
syscall = libc.syscall
syscall.restype, syscall.argtypes = ctypes.c_long, [ctypes.c_long] * 6


def serve(preload: "Callable[[], object]" = int) -> "list[str]":
    """Returns only in a child, inside its sandbox and without privileges. The result is the child's own arguments.

    `preload` is called if the launcher has this process itself give up its privileges.
    """
    # The kernel writes a child's status and its `struct rusage` directly into the note about its ending.
    ending = (ctypes.c_long * 20)()
    status, usage, note = ctypes.byref(ending, 8), ctypes.byref(ending, 16), memoryview(ending).cast("B")[: NOTE.size]
    settle_heap()
    launcher = _socket.socket(fileno=0)
    message = bytearray(MAX_MESSAGE)
    address = ctypes.addressof(ctypes.c_char.from_buffer(message))
    launcher.send(b"\0" + Struct("2q").pack(address, thread_id_address()))
    while size := launcher.recvmsg_into([message], _socket.CMSG_SPACE(4 * (END - REPORT)))[0]:
        before_import, outside, in_all, data_size = COUNTS.unpack_from(message)
        if before_import:
            perform(message, 0, before_import)
            preload()
            settle_heap()
        # What `preload` has imported may have functions that must run after a fork, and `os.fork` calls them.
        child = perform(message, before_import, outside) if outside > before_import else os.fork()
        if child == 0:
            launcher.detach()
            perform(message, outside, in_all)
            os.write(REPORT, NOTE.pack(READY, os.getpid(), 0))
            if not os.read(GO, 1):
                os._exit(1)
            os.closerange(REPORT, END)
            arguments = message[DATA + data_size : size]
            return os.fsdecode(bytes(arguments)).split("\0")[:-1] if arguments else []
        os.closerange(GO, END)
        ending[0] = ENDED
        if libc.wait4(child, status, 0, usage) != child:
            os._exit(1)
        report(note)
        # The next child inherits this memory, and must find nothing about the last one in it.
        ctypes.memset(ending, 0, ctypes.sizeof(ending))
        ctypes.memset(address, 0, size)
        os.close(REPORT)
    os._exit(0)


def settle_heap() -> None:
    gc.collect()
    gc.freeze()
    # Each fork copies the page tables, and compiling has left many free pages in them.
    getattr(libc, "malloc_trim", int)(0)


def prepare_site() -> "list[str] | None":
    """Does what the start of an ordinary interpreter does with `site`, but runs no one else's code.

    If it has left something out, it returns the search path that each child must pass to `load_site`.
    """
    path, skipped = list(sys.path), []
    hooks = {name: vars(site)[name] for name in ["addpackage", "execsitecustomize", "execusercustomize"]}
    vars(site).update(addpackage=lambda *file: skipped.append(file), execsitecustomize=int, execusercustomize=int)
    site.main()
    vars(site).update(hooks)
    is_customised = any(finder.find_spec("sitecustomize", None) for finder in sys.meta_path)
    return path if skipped or is_customised or site.ENABLE_USER_SITE or "JUDGED_PYTHONPATH" in os.environ else None


def load_site(path: "list[str]") -> None:
    """Runs the `.pth` files of the installed packages, and whatever else `prepare_site` has left out."""
    sys.path[:] = path
    if search_path := os.environ.pop("JUDGED_PYTHONPATH", None):
        os.environ["PYTHONPATH"] = search_path
        sys.path[1:1] = search_path.split(os.pathsep)
    site.main()


def thread_id_address() -> int:
    """Returns the address at which the C library keeps the thread id.

    The library does not know about these forks, so the kernel has to write each child's id there.
    """
    address = ctypes.c_void_p()
    libc.prctl(PR_GET_TID_ADDRESS, ctypes.byref(address))
    if not address.value or ctypes.c_int.from_address(address.value).value != os.getpid():
        raise OSError("the C library's thread id cannot be found")
    return address.value


def perform(message: bytearray, first: int, end: int) -> int:
    """Makes some of the message's system calls, and returns the result of the last one. A failure ends the process."""
    result = 0
    for position in range(first, end):
        result = syscall(*CALL.unpack_from(message, COUNTS.size + position * CALL.size))
        if result < 0:
            report(NOTE.pack(FAILED, position, ctypes.get_errno()))
            os._exit(1)
    return result


def report(note: "bytes | memoryview") -> None:
    try:
        os.write(REPORT, note)
    except BrokenPipeError:
        # Init has been killed.
        pass
