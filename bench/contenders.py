"""How to run msgr and each of its peers. Every run has a fresh server in its own process."""

import contextlib
import dataclasses
import functools
import json
import os
import re
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

PATIENCE_SECONDS = 120
# The limits that a Ceph OSD puts on its clients.
THROTTLE = ("--throttle-bytes", "500M", "--throttle-messages", 256)

Command = Sequence[object]
Environment = Mapping[str, str]


class RunFailed(Exception):
    pass


@dataclasses.dataclass(frozen=True)
class Work:
    size: int
    depth: int
    polling: bool = False
    data_checksums: bool = True
    one_worker: bool = True
    connections: int = 1
    # A mixed run draws sizes up to this far from `size`, on either side.
    spread: int = 0


@dataclasses.dataclass(frozen=True)
class Copies:
    """The bytes that a run of msgr moved, and those that each end copied."""
    moved: int
    by_client: int
    by_server: int


@dataclasses.dataclass(frozen=True)
class Server:
    pid: int
    # Asks it to end, and returns all that it has printed.
    stop: Callable[[], str]


StartServer = Callable[[Command, int], contextlib.AbstractContextManager[Server]]


def output_of(command: Command, environment: Environment | None = None) -> str:
    words = [str(word) for word in command]
    try:
        done = subprocess.run(words, env={**os.environ, **(environment or {})}, text=True,
                              capture_output=True, timeout=PATIENCE_SECONDS, check=False)
    except (OSError, subprocess.TimeoutExpired) as problem:
        raise RunFailed(problem) from problem
    if done.returncode != 0:
        raise RunFailed(f"{' '.join(words)}: {(done.stderr or done.stdout).strip()[-400:]}")
    return done.stdout


def listens(port: int) -> bool:
    entry = re.compile(rf":{port:04X} [0-9A-F]+:0000 0A ")
    return any(entry.search(table.read_text()) for table in Path("/proc/net").glob("tcp*"))


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


@contextlib.contextmanager
def server(command: Command, port: int, environment: Environment | None = None) -> Iterator[Server]:
    """Runs `command` for the length of the block, which begins once `port` listens."""
    with tempfile.TemporaryFile("w+") as log, subprocess.Popen(
            [str(word) for word in command], env={**os.environ, **(environment or {})},
            stdout=log, stderr=log) as process:
        def stop() -> str:
            process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(PATIENCE_SECONDS)
            log.seek(0)
            return log.read()

        try:
            deadline = time.monotonic() + PATIENCE_SECONDS
            while not listens(port):
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise RunFailed(f"{command[0]} did not listen: {log.read().strip()[-400:]}")
                time.sleep(0.01)
            yield Server(process.pid, stop)
        finally:
            process.kill()


def figures_in(output: str) -> list[str]:
    """The last line of a peer's report that holds figures."""
    for line in reversed(output.splitlines()):
        if re.match(r"\s*\d", line):
            return line.replace(",", " ").split()
    raise RunFailed(f"no figures in: {output.strip()[-400:]}")


def is_rdma(stack: str) -> bool:
    return stack in ("rdma", "long-path", "siw")


def ip_for(stack: str) -> str:
    return os.environ["MSGR_TEST_IP"] if is_rdma(stack) else "127.0.0.1"


def ms_type_for(stack: str) -> str:
    if stack in ("shm", "uring"):
        return f"async+{stack}"
    return "async+rdma" if is_rdma(stack) else "async+posix"


class Contenders:
    """Each public method does `count` operations of `work`, and returns operations a second."""

    def __init__(self, programs: Path, stack: str, scratch: Path,
                 start_server: StartServer = server) -> None:
        self._programs = programs
        self._rdma = is_rdma(stack)
        self._shm = stack == "shm"
        self._iwarp = stack == "siw"
        self._ms_type = ms_type_for(stack)
        self._ip = ip_for(stack)
        self._server_ip = os.environ["MSGR_TEST_PEER_IP"] if stack == "long-path" else self._ip
        self._start_server = start_server
        self._keyring = scratch / "keyring"
        # Each run of msgr adds an entry.
        self.copies: list[Copies] = []

    @functools.cached_property
    def _device(self) -> tuple[str, int, int]:
        """The name, port and GID index that msgr would use, for the peers to use too."""
        report = json.loads(output_of([self._programs / "msgr", "devices", "--json"]))
        found = [(address["protocol"] == "RoCE v1", device["name"], port["number"],
                  address["gid_index"])
                 for device in report["devices"] for port in device["ports"]
                 for address in port["addresses"] if address["ip"] == self._ip]
        if not found:
            raise RunFailed(f"no RDMA port has the address {self._ip}; see msgr devices")
        return min(found)[1:]

    def msgr(self, work: Work, count: int, both: Command = (), serve: Command = (),
             bench: Command = ()) -> float:
        both = [f"--ms_type={self._ms_type}", *both]
        if work.one_worker:
            both.append("--ms_async_op_threads=1")
        if work.polling:
            both.append("--ms_async_polling_us=1000000")
        if not work.data_checksums:
            both.append("--ms_crc_data=false")
        program, port = self._programs / "msgr", free_port()
        address = f"v2:{self._server_ip}:{port}"
        command = [program, "serve", "--bind", address, *both, *serve]
        with self._start_server(command, port) as serving:
            report = json.loads(output_of(
                [program, "bench", address, "--json", "--size", work.size, "--depth", work.depth,
                 "--count", count, "--connections", work.connections, *both, *bench]))
            last_words = serving.stop()
        by_server = re.search(r"^stopped: .* copied_bytes=(\d+)", last_words, re.MULTILINE)
        if not by_server:
            raise RunFailed(f"msgr serve did not stop cleanly: {last_words.strip()[-400:]}")
        self.copies.append(Copies(count * work.size, report["copied_bytes"], int(by_server[1])))
        return float(report["ops_per_s"])

    def posix(self, work: Work, count: int) -> float:
        return self.msgr(work, count, both=["--ms_type=async+posix"])

    def one_copy(self, work: Work, count: int) -> float:
        return self.msgr(work, count, both=["--ms_async_shm_single_copy=always"])

    def two_copies(self, work: Work, count: int) -> float:
        return self.msgr(work, count, both=["--ms_async_shm_single_copy=never"])

    def lossless(self, work: Work, count: int) -> float:
        return self.msgr(work, count, serve=["--policy", "stateful_server"],
                         bench=["--policy", "lossless_client"])

    def queued(self, work: Work, count: int) -> float:
        return self.msgr(work, count, both=["--queued"])

    def mixed(self, work: Work, count: int, both: Command = (), serve: Command = ()) -> float:
        sizes = f"{work.size - work.spread}-{work.size + work.spread}"
        return self.msgr(work, count, both, serve, bench=["--size", sizes])

    def throttled(self, work: Work, count: int) -> float:
        return self.msgr(work, count, serve=THROTTLE)

    def daemon(self, work: Work, count: int) -> float:
        return self.mixed(work, count, serve=THROTTLE)

    def daemon_queued(self, work: Work, count: int) -> float:
        return self.mixed(work, count, serve=[*THROTTLE, "--queued"])

    def secure(self, work: Work, count: int) -> float:
        option = f"--keyring={self._keyring}"
        if not self._keyring.exists():
            output_of([self._programs / "msgr", "keygen", "client.admin", option])
        return self.msgr(work, count, both=[option])

    def call(self, work: Work, count: int) -> float:
        return self.msgr(work, count, bench=["--op", "call"])

    def stream(self, work: Work, count: int) -> float:
        return self.msgr(work, count, bench=["--op", "stream"])

    def put(self, work: Work, count: int) -> float:
        return self.msgr(work, count, bench=["--op", "put"])

    def get(self, work: Work, count: int) -> float:
        return self.msgr(work, count, bench=["--op", "get"])

    def floor(self, work: Work, count: int) -> float:
        return self._own_program("bench_ring_floor" if self._shm else "bench_floor", work, count)

    def zeromq(self, work: Work, count: int) -> float:
        return self._own_program("bench_zeromq", work, count)

    def grpc(self, work: Work, count: int) -> float:
        return self._own_program("bench_grpc", work, count)

    def _own_program(self, name: str, work: Work, count: int) -> float:
        command = [self._programs / name, work.size, work.depth, count]
        command.append("poll" if work.polling else work.connections)
        return float(json.loads(output_of(command))["ops_per_s"])

    def ucx(self, work: Work, count: int) -> float:
        round_trip = work.depth == 1
        test: list[object]
        if self._rdma:
            test = ["-t", "am_lat", "-x", "rc_verbs", "-d", "{}:{}".format(*self._device[:2])]
            environment = {}
        elif self._shm:
            test = ["-t", "tag_lat"] if round_trip else ["-t", "tag_bw", "-O", work.depth]
            environment = {"UCX_TLS": "sm"}
        else:
            test = ["-t", "tag_lat"] if round_trip else ["-t", "tag_bw", "-O", work.depth]
            test += ["-I", "-E", "sleep"] if round_trip and not work.polling else []
            environment = {"UCX_TLS": "tcp", "UCX_NET_DEVICES": "lo"}
            # Each of these beats UCX's defaults where it applies.
            if not round_trip and work.size < 1 << 20:
                environment |= {"UCX_TCP_TX_SEG_SIZE": "128K", "UCX_TCP_RX_SEG_SIZE": "256K",
                                "UCX_RNDV_THRESH": "1M"}
            if not round_trip and work.size <= 4096:
                environment["UCX_TCP_NODELAY"] = "n"
        port = free_port()
        command = ["ucx_perftest", "-p", port, *test, "-s", work.size, "-n", count,
                   "-w", max(count // 20, 1), "-f", "-v"]
        with server(command, port, environment):
            one_way_us = float(figures_in(output_of([*command, self._ip], environment))[3])
        return 1e6 / one_way_us / (2 if round_trip else 1)

    def libfabric(self, work: Work, count: int) -> float:
        provider = ["-p", "verbs"] if self._rdma else ["-p", "tcp", "-d", "lo"]
        command = ["fi_pingpong", *provider, "-e", "msg", "-S", work.size, "-I", count]
        port = free_port()
        with server([*command, "-B", port], port):
            one_way_us = float(figures_in(output_of([*command, "-P", port, self._ip]))[6])
        return 1e6 / one_way_us / 2

    def perftest(self, work: Work, count: int) -> float:
        bulk = work.size >= 1 << 20
        test: Command
        if work.depth == 1:
            test = ["ib_send_lat"] + ([] if work.polling else ["-e"])
        else:
            test = ["ib_read_bw" if bulk else "ib_send_bw", "-t", work.depth]
        name, number, gid_index = self._device
        port = free_port()
        command = [*test, "-d", name, "-i", number, "-x", gid_index, "-F", "-p", port,
                   "-s", work.size, "-n", count]
        with server(command, port):
            figures = figures_in(output_of([*command, self._ip]))
        if work.depth == 1:
            return 1e6 / float(figures[5]) / 2
        # Of its two columns, take the one with more digits. Its "MB" is 2**20 bytes.
        return float(figures[3]) * 2**20 / work.size if bulk else float(figures[4]) * 1e6

    def write(self, work: Work, count: int) -> float:
        # Both guests of the long path have the same device and GID index.
        path = ["-R"] if self._iwarp else "-d {} -i {} -x {}".format(*self._device).split()
        port = free_port()
        # With -Q 1 every write completes, so the depth in flight is the one asked for.
        command = ["ib_write_bw", *path, "-F", "-N", "-Q", 1, "-p", port, "-t", work.depth,
                   "-s", work.size, "-n", count]
        with self._start_server(command, port):
            figures = figures_in(output_of([*command, self._server_ip]))
        return float(figures[3]) * 2**20 / work.size
