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
from os import close, closerange, getpid, read, write

MAX_MESSAGE, DATA = 128 << 10, 2 << 10
COUNTS, CALL, NOTE = Struct("4q"), Struct("6q"), Struct("3q32x")
TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
READY, FAILED, ENDED = range(3)
# A request's descriptors get consecutive numbers, starting at REPORT.
REPORT, GO, END = 3, 4, 16
PR_GET_TID_ADDRESS = 40
# Python's allocator has blocks of these sizes.
BLOCK_SIZES = range(16, 513, 16)
MAX_GAPS = 2_000
# With `PYTHONMALLOC` or in a debug build, there can be this many bytes between adjacent blocks.
MAX_HEADER = 48
# Adjacent free blocks of this many bytes in all show that the allocator has come to unused memory.
UNUSED_RUN = 1 << 10

# A PyDLL holds the GIL during a call, so a forked child holds it too. With only one thread, no other state needs repair
# after a fork.
libc = ctypes.PyDLL(None, use_errno=True)
syscall, wait4 = libc.syscall, libc.wait4
syscall.restype, syscall.argtypes = ctypes.c_long, [ctypes.c_long] * 6

# After each fork, this process takes a page fault for every page that it writes, and using an object writes its
# reference count. Looking up an attribute uses several objects, so the loop finds what it needs under global names.
read_counts, read_call, FIRST_CALL, CALL_SIZE = COUNTS.unpack_from, CALL.unpack_from, COUNTS.size, CALL.size
message, ZEROS = memoryview(bytearray(MAX_MESSAGE)), memoryview(bytes(MAX_MESSAGE))
# The kernel writes a child's status and its `struct rusage` directly into the note about its ending.
BLANK_ENDING = Struct("q152x").pack(ENDED)
ending = memoryview(bytearray(BLANK_ENDING))
status, usage = (ctypes.byref(ctypes.c_char.from_buffer(ending, offset)) for offset in (8, 16))
note = ending[: NOTE.size]


def serve(preload: "Callable[[], object]" = int) -> "list[str]":
    """Returns only in a child, inside its sandbox and without privileges. The result is the child's own arguments.

    `preload` is called if the launcher has this process itself give up its privileges.
    """
    launcher = _socket.socket(fileno=0)
    address = ctypes.addressof(ctypes.c_char.from_buffer(message))
    greeting = b"\0" + Struct("2q").pack(address, thread_id_address())
    receive, detach, for_descriptors = launcher.recvmsg_into, launcher.detach, _socket.CMSG_SPACE(4 * (END - REPORT))
    settle_heap()
    launcher.send(greeting)
    while size := receive([message], for_descriptors)[0]:
        before_import, outside, in_all, data_size = read_counts(message)
        if before_import:
            perform(0, before_import)
            preload()
            settle_heap()
        # What `preload` has imported may have functions that must run after a fork, and `os.fork` calls them.
        child = perform(before_import, outside) if outside > before_import else os.fork()
        if child == 0:
            detach()
            perform(outside, in_all)
            write(REPORT, NOTE.pack(READY, getpid(), 0))
            if not read(GO, 1):
                os._exit(1)
            closerange(REPORT, END)
            arguments = message[DATA + data_size : size]
            return os.fsdecode(bytes(arguments)).split("\0")[:-1] if arguments else []
        closerange(GO, END)
        if wait4(child, status, 0, usage) != child:
            os._exit(1)
        report(note)
        # The next child inherits this memory, and must find nothing about the last one in it.
        ending[:], message[:size] = BLANK_ENDING, ZEROS[:size]
        close(REPORT)
    os._exit(0)


def settle_heap() -> None:
    gc.collect()
    gc.freeze()
    # Each fork copies the page tables, and compiling has left many free pages in them.
    getattr(libc, "malloc_trim", int)(0)
    fill_gaps()


def fill_gaps() -> None:
    """Takes the free blocks between this process's objects. A child would otherwise spread its new objects over those
    gaps, and copy a page for each.
    """
    allocate = libc.PyObject_Malloc
    allocate.restype, allocate.argtypes = ctypes.c_size_t, [ctypes.c_size_t]
    for size in BLOCK_SIZES:
        start = last = 0
        for _ in range(MAX_GAPS):
            block = allocate(size)
            start, last = start if 0 < block - last <= size + MAX_HEADER else block, block
            if last - start >= UNUSED_RUN:
                break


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
    if not address.value or ctypes.c_int.from_address(address.value).value != getpid():
        raise OSError("the C library's thread id cannot be found")
    return address.value


def perform(first: int, end: int) -> int:
    """Makes some of the message's system calls, and returns the result of the last one. A failure ends the process."""
    result = 0
    for position in range(first, end):
        result = syscall(*read_call(message, FIRST_CALL + position * CALL_SIZE))
        if result < 0:
            report(NOTE.pack(FAILED, position, ctypes.get_errno()))
            os._exit(1)
    return result


def report(note: "bytes | memoryview") -> None:
    try:
        write(REPORT, note)
    except BrokenPipeError:
        # Init has been killed.
        pass
