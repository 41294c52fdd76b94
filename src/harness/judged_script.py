"""Makes an interpreter a zygote for ordinary programs, just before it would open its script (docs/languages.md).

The interpreter imports this file as `warnings` while it starts. Each fork returns to the interpreter's own C code, which
then runs the script. So the program has no frame of the judge below it, and CPython itself handles its tracebacks,
threads, `atexit` and exit status.
"""

import site  # noqa: F401
import sys

# An ordinary interpreter has these modules when it starts its script.
ORDINARY = set(sys.modules) - {__name__}

import atexit
import ctypes
import gc
import io
import os
from _weakref import ref

import judged_zygote as zygote

# The positions in `sys.flags`, and the values that `python -E -s` has there.
NO_SITE, IGNORE_ENVIRONMENT = (6, 0), (7, 1)
# With more memory blocks than this, listing a program's objects would add too much to its memory.
MAX_BLOCKS = 250_000
# A strong reference would keep these from being finalised in the shutdown.
MAIN, STDOUT, STDERR = ref(sys.modules["__main__"]), ref(sys.stdout), ref(sys.stderr)
FILES = io.TextIOWrapper, io.BufferedReader, io.FileIO
# An object of one of these types has no finaliser of its own.
PLAIN = frozenset([dict, list, tuple, set, type, type(sys), type(len), type(lambda: 0), io.IncrementalNewlineDecoder])
# `exits_with_zero` has been compared with these versions of Python 3.
IS_KNOWN_VERSION = sys.version_info.minor in range(9, 14)
exit_process = zygote.libc.exit


class Witness:
    """Each child makes one. If it is no longer listed, the program has frozen its own objects too."""


def before_shutdown() -> None:
    """Runs after the program's own `atexit` functions, and ends the process if the rest of the shutdown shows nothing.

    That rest frees every object. In a fork it would copy most pages, and so take longer than a short program does.
    """
    try:
        if exits_with_zero() and sys.getallocatedblocks() < MAX_BLOCKS and not has_finalisers():
            exit_process(0)
    except Exception:  # noqa: BLE001, S110
        pass
    gc.unfreeze()


def exits_with_zero() -> bool:
    # CPython removes these two names when a script has run to its end, but not when it has raised `SystemExit`.
    names = vars(MAIN())
    has_returned = "__file__" not in names and "__cached__" not in names and "__loader__" in names
    if not has_returned or "last_type" in vars(sys) or not IS_KNOWN_VERSION:
        return False
    if (id(sys.stdout), id(sys.stderr)) != (id(STDOUT()), id(STDERR())):
        return False
    # If this fails, it fails again in the shutdown, and changes the exit status there.
    sys.stdout.flush()
    sys.stderr.flush()
    return True


def has_finalisers() -> bool:
    """Returns whether freeing the program's objects could run its code, or write to a file."""
    # The zygote's own objects are frozen, and so are not listed.
    objects = gc.get_objects()
    types = set(map(type, objects))
    if Witness not in types:
        return True
    kinds = {kind for kind in types - PLAIN if hasattr(kind, "__del__") or issubclass(kind, ref)}
    return not all(map(is_inert, [it for it in objects if type(it) in kinds]))


def is_inert(it: object) -> bool:
    if isinstance(it, ref):
        return getattr(it.__callback__, "__module__", None) != "__main__"
    return type(it) in FILES and isinstance(it, io.IOBase) and (it.closed or not it.writable())


def look_ordinary() -> None:
    """Removes the traces of the zygote's command line and imports."""
    del os.environ["PYTHONPATH"]
    del sys.path_importer_cache[sys.path.pop(0)]
    del sys.path_hooks[0]
    sys.warnoptions.clear()
    del sys.argv[1:]
    for position, value in NO_SITE, IGNORE_ENVIRONMENT:
        ctypes.pythonapi.PyStructSequence_SetItem(
            ctypes.py_object(sys.flags), ctypes.c_ssize_t(position), ctypes.py_object(value)
        )
    if hasattr(sys, "orig_argv"):
        sys.orig_argv[1:] = ["-E", "-s", *sys.argv]
    # In Python 3.9, a second import of `atexit` would drop `before_shutdown`.
    for name in sys.modules.keys() - ORDINARY - ({"atexit"} if sys.version_info < (3, 10) else set()):
        HIDDEN.append(sys.modules.pop(name))


def reopen_stdin() -> None:
    """Replaces `sys.stdin`, because the old object has cached whether its file can seek."""
    raw, old = io.FileIO(0, closefd=False), sys.stdin
    raw.name = "<stdin>"
    stream = io.TextIOWrapper(io.BufferedReader(raw, raw._blksize), old.encoding, old.errors, "\n")  # type: ignore[attr-defined]
    vars(stream)["mode"] = "r"
    HIDDEN.append(old)
    vars(sys).update(stdin=stream, __stdin__=stream)


def open_stdin_ahead() -> None:
    """Makes the object that suits a regular file, which is what most programs get. The zygote's own stdin is a socket."""
    socket = os.dup(0)
    with open(zygote.__file__, "rb") as file:
        os.dup2(file.fileno(), 0)
    reopen_stdin()
    os.dup2(socket, 0)
    os.close(socket)


def start(path: str) -> None:
    """The interpreter calls this as a path hook, to ask whether its script is an archive. `None` means that it is not."""
    if path != sys.argv[0]:
        raise ImportError
    modules = sys.argv[1].split()
    look_ordinary()
    for name in modules:
        __import__(name)
    site_path = zygote.prepare_site()

    def finish_site() -> None:
        nonlocal site_path
        if site_path:
            zygote.load_site(site_path)
        site_path = None

    def import_numpy() -> None:
        finish_site()
        try:
            __import__("numpy")
        except Exception:  # noqa: BLE001
            # The program will get the same error from its own import.
            return
        if generator := sys.modules.get("numpy.random"):
            os.register_at_fork(after_in_child=generator.seed)

    # The first compile sets things up, which every child would otherwise do again.
    compile("print(*map(int, input().split()))", "", "exec")
    open_stdin_ahead()
    atexit.register(before_shutdown)
    arguments = zygote.serve(import_numpy)
    sys.argv += arguments
    getattr(sys, "orig_argv", []).extend(arguments)
    if "random" in modules:
        sys.modules["random"].seed()
    HIDDEN.append(Witness())
    try:
        os.lseek(0, 0, os.SEEK_SET)
    except OSError:
        # A pipe cannot seek, and needs a new object.
        reopen_stdin()
    finish_site()


# The zygote's own objects. They are never freed, because the interpreter is still calling `start` when it is removed.
HIDDEN: "list[object]" = [start]
ctypes.pythonapi.Py_IncRef(ctypes.py_object(HIDDEN))
sys.path_hooks.insert(0, start)  # type: ignore[arg-type]
