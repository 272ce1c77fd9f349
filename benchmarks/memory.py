"""How much memory this process uses, on Linux."""

import pathlib


def _status(field):
    lines = pathlib.Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) * 1024 for line in lines if line.startswith(field))


def peak_bytes():
    return _status("VmHWM")


def resident_bytes():
    return _status("VmRSS")
