"""Runs a command in a network of its own, from which only some of the host's loopback ports can be reached.

python island.py PORT,PORT COMMAND...
"""

import ctypes
import fcntl
import os
import socket
import struct
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial

NEW_USER_AND_NETWORK = 0x10000000 | 0x40000000
SET_INTERFACE_FLAGS, UP = 0x8914, 1


def pump(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(1 << 16):
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)


def relay(listener: socket.socket, dial: Callable[[], socket.socket]) -> None:
    while True:
        near, far = listener.accept()[0], dial()
        for ends in ((near, far), (far, near)):
            threading.Thread(target=pump, args=ends, daemon=True).start()


def dial_file(path: str) -> socket.socket:
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(path)
    return connection


def main() -> int:
    folder = tempfile.mkdtemp(prefix="island")
    paths = {int(port): f"{folder}/{port}" for port in sys.argv[1].split(",")}
    bridges = {port: socket.create_server(path, family=socket.AF_UNIX) for port, path in paths.items()}
    if child := os.fork():
        for port, bridge in bridges.items():
            dial = partial(socket.create_connection, ("127.0.0.1", port))
            threading.Thread(target=relay, args=(bridge, dial), daemon=True).start()
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if ctypes.CDLL(None).unshare(NEW_USER_AND_NETWORK):
        sys.exit("this system allows no network namespace")
    fcntl.ioctl(socket.socket(), SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", UP))
    for port, path in paths.items():
        listener = socket.create_server(("127.0.0.1", port))
        threading.Thread(target=relay, args=(listener, partial(dial_file, path)), daemon=True).start()
    return subprocess.run(sys.argv[2:]).returncode


if __name__ == "__main__":
    sys.exit(main())
