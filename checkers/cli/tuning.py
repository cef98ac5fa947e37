"""Process settings that speed the search up. Only the command makes them: a library must leave its host alone."""

import atexit
import gc
import importlib
import os
import re
import warnings
from pathlib import Path

CPU = Path("/proc/cpuinfo")
DISABLED = "NPY_DISABLE_CPU_FEATURES"


def tune_process() -> None:
    """Call before NumPy is imported."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the search does no algebra, so spare it the thread pool
    gc.set_threshold(50_000)  # what a search builds lives to its end, so frequent collections find nothing
    atexit.register(gc.freeze)  # nor need the exit look for cycles


def tune_numpy() -> None:
    """AMD's Zen 4 runs the AVX-512 compress-store in microcode, so that NumPy sorts faster with AVX2."""
    cpu = CPU.read_text() if CPU.is_file() else ""
    is_zen_4 = "avx512f" in cpu and re.search(r"AuthenticAMD\s+cpu family\s*: 25\b", cpu)
    if not is_zen_4 or DISABLED in os.environ or "NPY_ENABLE_CPU_FEATURES" in os.environ:
        return
    # Each build of NumPy knows some of these names and warns of the rest, so no child process may inherit them.
    os.environ[DISABLED] = "X86_V4 AVX512F AVX512_SKX AVX512_ICL AVX512_SPR"
    try:
        with warnings.catch_warnings(action="ignore", category=ImportWarning):
            importlib.import_module("numpy")
    finally:
        del os.environ[DISABLED]
