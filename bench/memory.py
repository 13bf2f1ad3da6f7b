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


def main() -> None:
    start = time.perf_counter()
    peaks: dict[int, int] = {}
    with subprocess.Popen([BINARY, *sys.argv[1:]]) as client:
        while client.poll() is None:
            note_peaks(client.pid, peaks)
            time.sleep(0.25)
    each = " + ".join(f"{peak / 1e6:.2f}" for peak in peaks.values())
    print(f"{time.perf_counter() - start:.0f} s, peak {each} = {sum(peaks.values()) / 1e6:.2f} GB", file=sys.stderr)
    sys.exit(client.returncode)


if __name__ == "__main__":
    main()
