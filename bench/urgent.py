"""How long an urgent call takes beside a bulk transfer on its connection. Runs bench_urgent."""

import json
import re
import subprocess
import sys
from pathlib import Path
from statistics import median

import report
import shaped_link
from contenders import RunFailed, output_of
from shaped_link import Host

# The keys are roles of bench_urgent.
BESIDE = {"nothing": "Nothing", "stream": "A stream", "messages": "128 MiB messages"}
COLUMNS = {"p50_ms": "p50, ms", "p99_ms": "p99, ms", "max_ms": "Longest, ms",
           "mb_per_s": "Transfer, MB/s", "memory_mib": "Receiver's memory, MiB"}

Figures = dict[str, float]


def note(runs: int) -> str:
    control = Path("/proc/sys/net/ipv4/tcp_congestion_control").read_text().strip()
    return f"""\
A call of 4 KiB at `kPriorityHigh` starts every millisecond, whether or not the earlier ones have
been answered. Meanwhile 1 GiB goes over the same connection into a sink that takes 200 MB/s: as a
stream with the default options, or as plain messages, two at a time. The memory is how far the
receiving process grew at its peak. The link of 1 Gb/s joins two network namespaces, and is shaped
by `tbf` with a queue of 1,000 frames. TCP's congestion control is `{control}`. Each figure is the
median of {runs} transfers."""


def status_mib(pid: int, field: str) -> float:
    found = re.search(rf"{field}:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    if not found:
        raise RunFailed("bench_urgent's server has ended")
    return int(found[1]) / 1024


def run(program: Path, sender: Host, receiver: Host, beside: str) -> Figures:
    serve = [*receiver.enter, program, "serve", f"v2:{receiver.ip}:0"]
    with subprocess.Popen([str(word) for word in serve], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE, text=True) as server:
        assert server.stdout
        if not (address := server.stdout.readline().strip()):
            raise RunFailed("bench_urgent did not listen")
        before = status_mib(server.pid, "VmRSS")
        figures: Figures = json.loads(output_of([*sender.enter, program, beside, address]))
        return figures | {"memory_mib": status_mib(server.pid, "VmHWM") - before}


def lines(program: Path, link: str, hosts: tuple[Host, Host], runs: int) -> list[list[str]]:
    print(f"bench: urgent calls: {link}", file=sys.stderr)
    turns = [{beside: run(program, *hosts, beside) for beside in BESIDE} for _ in range(runs)]

    def cell(beside: str, column: str) -> str:
        value = median(turn[beside][column] for turn in turns)
        return report.three_digits(value) if value else ""

    return [[link, title, *(cell(beside, column) for column in COLUMNS)]
            for beside, title in BESIDE.items()]


def table(programs: Path, runs: int) -> str:
    program, here = programs / "bench_urgent", Host("127.0.0.1")
    with shaped_link.hosts() as apart:
        return report.markdown([["Link", "Beside", *COLUMNS.values()],
                                *lines(program, "Loopback", (here, here), runs),
                                *lines(program, "1 Gb/s", apart, runs)])
