"""What many connections cost, and how they share a worker. `msgr serve` meets bench_crowd."""

import contextlib
import dataclasses
import resource
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from contenders import RunFailed, free_port, ip_for, ms_type_for, server
from rows import Finding

# The default interval between heartbeats, so that one of every connection's is counted.
IDLE_SECONDS = 30

NOTE = """\
With many connections. An idle figure is that of whichever end has the higher one, and the processor
time for a request is the sum of both ends."""


@dataclasses.dataclass(frozen=True)
class Pair:
    server_pid: int
    client: "subprocess.Popen[str]"

    def ask(self, command: str, amount: float) -> float:
        assert self.client.stdin and self.client.stdout
        print(command, amount, file=self.client.stdin, flush=True)
        if answer := self.client.stdout.readline():
            return float(answer)
        raise RunFailed(f"bench_crowd ended at '{command} {amount}'")

    def resident_kib(self) -> list[float]:
        return [int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * resource.getpagesize()
                / 1024 for pid in (self.server_pid, self.client.pid)]

    def processor_seconds(self) -> list[float]:
        return [sum(int(thread.read_text().split()[0]) / 1e9
                    for thread in Path(f"/proc/{pid}/task").glob("*/schedstat"))
                for pid in (self.server_pid, self.client.pid)]


@contextlib.contextmanager
def connected(programs: Path, stack: str, connections: int) -> Iterator[Pair]:
    port, option = free_port(), f"ms_type={ms_type_for(stack)}"
    address = f"v2:{ip_for(stack)}:{port}"
    serve = [programs / "msgr", "serve", "--bind", address, "--ms_async_op_threads=1"]
    with server([*serve, f"--{option}"], port) as serving, subprocess.Popen(
            [programs / "bench_crowd", address, option], stdin=subprocess.PIPE,
            stdout=subprocess.PIPE, text=True) as client:
        try:
            pair = Pair(serving.pid, client)
            pair.ask("open", connections)
            yield pair
        finally:
            client.kill()


def growth(before: list[float], after: list[float]) -> list[float]:
    return [last - first for first, last in zip(before, after)]


def medians(turns: list[tuple[float, float]]) -> tuple[float, float]:
    return median(turn[0] for turn in turns), median(turn[1] for turn in turns)


def idle(programs: Path, stack: str) -> list[Finding]:
    """Gives the figures of whichever end has the higher."""
    count = {"tcp": 10_000, "shm": 1000}.get(stack, 100)
    with connected(programs, stack, 1) as pair:
        before = pair.resident_kib()
        pair.ask("open", count)
        memory = max(growth(before, pair.resident_kib())) / count
        before = pair.processor_seconds()
        time.sleep(IDLE_SECONDS)
        busy = max(growth(before, pair.processor_seconds())) / IDLE_SECONDS
    findings = [Finding(f"KiB of memory for each of {count:,} idle connections", memory),
                Finding(f"Percent of a core with {count:,} idle connections", 100 * busy)]
    return findings[1:] if stack == "rdma" else findings


def active(programs: Path, stack: str, runs: int, seconds: float) -> list[Finding]:
    def microseconds_each(pair: Pair) -> float:
        before = pair.processor_seconds()
        answered = pair.ask("churn", seconds)
        return 1e6 * sum(growth(before, pair.processor_seconds())) / answered

    with connected(programs, stack, 100) as few, connected(programs, stack, 1000) as many:
        turns = [(microseconds_each(few), microseconds_each(many)) for _ in range(runs)]
    with_few, with_many = medians(turns)
    return [Finding("µs of processor time for a request and reply, with 100 active connections",
                    with_few),
            Finding("That time with 1,000 active connections, as a multiple of it",
                    with_many / with_few)]


def fairness(programs: Path, stack: str, runs: int, seconds: float) -> list[Finding]:
    with connected(programs, stack, 2) as pair:
        turns = [(pair.ask("probe", seconds), pair.ask("crowd", seconds)) for _ in range(runs)]
    alone, crowded = medians(turns)
    return [Finding("p99 of a 64 B round trip in µs, with no other traffic", alone),
            Finding("µs that 4 MiB messages on the same workers add to that p99", crowded - alone)]


def measure(programs: Path, stack: str, runs: int, seconds: float) -> list[Finding]:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    return (idle(programs, stack) + active(programs, stack, runs, seconds)
            + fairness(programs, stack, runs, seconds))
