"""Process settings that speed the search up. Only the command makes them: a library must leave its host alone."""

import atexit
import gc
import os
import re
from pathlib import Path


def tune_process() -> None:
    """Call before NumPy is imported."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the search does no algebra, so spare it the thread pool
    gc.set_threshold(50_000)  # what a search builds lives to its end, so frequent collections find nothing
    atexit.register(gc.freeze)  # nor need the exit look for cycles
    cpu = Path("/proc/cpuinfo")
    # AMD's Zen 4 runs the AVX-512 compress-store in microcode, so that NumPy sorts faster with AVX2.
    if cpu.is_file() and re.search(r"AuthenticAMD\s+cpu family\s*: 25\b", cpu.read_text()):
        os.environ.setdefault("NPY_DISABLE_CPU_FEATURES", "X86_V4 AVX512F AVX512_SKX AVX512_ICL AVX512_SPR")
