"""On PYTHONPATH, makes every Python process note where it connects, and refuse other hosts."""

import os
import socket
import sys
from pathlib import Path

LOCAL = (None, "", "localhost", "127.0.0.1", "::1", socket.gethostname())


def note(text):
    with Path(os.environ["CONTACTS"]).open("a") as log:
        log.write(text + "\n")


def watch(event, arguments):
    if event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    else:
        return
    if host not in LOCAL:
        note(f"outside {host}")
        raise OSError(f"tests stay on loopback, and do not reach {host}")


note("process " + " ".join(sys.orig_argv[1:3]).replace("\n", " "))
sys.addaudithook(watch)
