"""Run as `python elsewhere.py SYSTEM ARGUMENT...`: the command, with what that system lacks taken away.

The libraries are imported first, since they are built for the system that really runs. Then `sys.platform` is changed.
"""

import asyncio
import builtins
import errno
import io
import multiprocessing
import os
import resource
import selectors
import signal
import sys
import time
import types
from importlib import import_module

import psutil

LIBRARIES = {"serve": ["uvicorn", "fastapi", "httpx"]}
USUAL = ["concurrent.futures.process", "ctypes", "hypothesis.stateful", "numpy", "time_machine", "unittest.mock"]


class Proactor(asyncio.SelectorEventLoop):
    """It waits without the default selector."""

    def __init__(self):
        super().__init__(selectors.SelectSelector())


def windows(patch):
    def no_handlers(*arguments):
        raise NotImplementedError

    def open_no_folder(path, *arguments, real=os.open, **options):
        if os.path.isdir(path) and sys._getframe(1).f_globals["__name__"] != "shutil":
            raise PermissionError(errno.EACCES, "Permission denied")
        return real(path, *arguments, **options)

    def open_in_cp1252(file, mode="r", buffering=-1, encoding=None, *arguments, real=io.open, **options):
        if "b" not in mode and encoding in (None, "locale"):
            encoding = "cp1252"
        return real(file, mode, buffering, encoding, *arguments, **options)

    def memory_info(process, real=psutil.Process.memory_info):
        return types.SimpleNamespace(rss=real(process).rss, peak_wset=resource.getrusage(0).ru_maxrss * 1024)

    for name in "setitimer", "SIGALRM", "SIGVTALRM", "SIGKILL", "SIGHUP", "SIGPIPE":
        patch.delattr(signal, name)
    for name in "fork", "sched_getaffinity":
        patch.delattr(os, name)
    for name in "fcntl", "resource":
        patch.setitem(sys.modules, name, None)
    patch.setattr(multiprocessing, "get_all_start_methods", lambda: ["spawn"])
    patch.setattr(asyncio.SelectorEventLoop, "add_signal_handler", no_handlers)
    patch.setattr(asyncio.events, "new_event_loop", Proactor)
    patch.setattr(asyncio, "new_event_loop", Proactor)
    patch.setattr(time, "get_clock_info", lambda name: types.SimpleNamespace(resolution=1 / 64))
    patch.setattr(os, "open", open_no_folder)
    patch.setattr(io, "open", open_in_cp1252)
    patch.setattr(builtins, "open", open_in_cp1252)
    patch.setattr(psutil.Process, "memory_info", memory_info)
    patch.setattr(sys, "platform", "win32")


def macos(patch, full_sync=lambda descriptor: None):
    def usage(who, real=resource.getrusage):
        return types.SimpleNamespace(ru_maxrss=real(who).ru_maxrss * 1024)

    def fcntl(descriptor, command):
        assert command == "F_FULLFSYNC"
        full_sync(descriptor)

    patch.delattr(os, "sched_getaffinity")
    patch.setattr(resource, "getrusage", usage)
    patch.setitem(sys.modules, "fcntl", types.SimpleNamespace(F_FULLFSYNC="F_FULLFSYNC", fcntl=fcntl))
    patch.setattr(sys, "platform", "darwin")


if __name__ == "__main__":
    import pytest

    from checkers import cli

    system = globals()[sys.argv.pop(1)]
    for library in LIBRARIES.get(sys.argv[1], USUAL):
        import_module(library)
    system(pytest.MonkeyPatch())
    cli.main()
