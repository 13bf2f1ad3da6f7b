"""Run a cctop command, and print its time and the peak memory of it and its workers together. Linux only.

python bench/memory.py train texts.csv --pairs pairs.csv -o model
"""

import contextlib
import re
import subprocess
import sys
import time
from pathlib import Path

from runner import BINARY


def note_peaks(pid: int, peaks: dict[int, int]) -> None:
    """Records the most kilobytes that the process and each of its children have held."""
    # A process may end between any two reads.
    with contextlib.suppress(OSError):
        for kilobytes in re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text()):
            peaks[pid] = int(kilobytes)
    children = subprocess.run(["pgrep", "-P", str(pid)], capture_output=True).stdout.split()
    for child in children:
        note_peaks(int(child), peaks)


def measure(*args: object) -> str:
    """Ends the script if the command fails."""
    start = time.perf_counter()
    peaks: dict[int, int] = {}
    with subprocess.Popen([BINARY, *map(str, args)]) as client:
        while client.poll() is None:
            note_peaks(client.pid, peaks)
            time.sleep(0.25)
    if client.returncode:
        sys.exit(client.returncode)
    each = " + ".join(f"{peak / 1e6:.2f}" for peak in peaks.values())
    return f"{time.perf_counter() - start:.0f} s, peak {each} = {sum(peaks.values()) / 1e6:.2f} GB"


if __name__ == "__main__":
    print(measure(*sys.argv[1:]), file=sys.stderr)
