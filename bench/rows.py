"""What is measured, and what it is compared with."""

import dataclasses

from contenders import Copies, Work

KIB = 1 << 10
MIB = 1 << 20

# In the order in which they are measured.
STACKS = {
    "tcp": "TCP",
    "daemon": "A daemon's work over TCP",
    "calls": "Calls and streams over TCP",
    "uring": "TCP through io_uring",
    "shm": "Shared memory",
    "rdma": "RDMA",
    "long-path": "RDMA on a long path",
    "siw": "iWARP (siw)",
}

# The keys are methods of Contenders.
NAMES = {
    "msgr": "msgr",
    "one_copy": "msgr, one copy",
    "two_copies": "msgr, two copies",
    "posix": "async+posix",
    "lossless": "msgr lossless",
    "queued": "msgr queued",
    "secure": "msgr secure",
    "mixed": "msgr mixed",
    "throttled": "msgr throttled",
    "daemon": "msgr daemon",
    "daemon_queued": "msgr daemon, queued",
    "call": "msgr call",
    "stream": "msgr stream",
    "put": "msgr put",
    "get": "msgr get",
    "floor": "floor",
    "zeromq": "ZeroMQ",
    "grpc": "gRPC",
    "ucx": "UCX",
    "libfabric": "libfabric",
    "perftest": "perftest",
    "write": "ib_write_bw",
}

NOTES = {
    "tcp": """\
Each operation is a request of the given size and an empty reply, over loopback, with one worker at
each end. The depth is the number of requests in flight, and a round trip is the mean over one run.
`lossless` uses a lossless session, `queued` sends from outside the worker and uses queued dispatch,
and `secure` encrypts. The floor is a program that moves the same bytes, with the same checksums, on
bare sockets. ZeroMQ, UCX and libfabric do less work, because they checksum nothing. UCX's rate
tests send one way only and always poll. The round trips of UCX and libfabric carry the payload in
both directions. A sleeping program waits in the kernel for its next message, and a polling one
spins.""",
    "daemon": """\
The work is the same as above, and the depth is that of each connection. With many connections, the
floor is one edge-triggered epoll loop at each end. `mixed` draws each size at random, from 0 to
256 B or from 1 to 7 KiB. `throttled` gives the server a throttle of 500 MiB and 256 messages for
its clients. `daemon` has both, and `queued` gives its server queued dispatch. In the last row msgr
has its default of three workers at each end, and elsewhere one.""",
    "calls": """\
`msgr` is plain messages, as in the TCP rows. `call` makes the same requests as calls, each with a
deadline of 30 s. `stream` writes chunks of the given size to one stream, whose window is the depth.
gRPC makes unary calls with the same payload and deadline, on one connection without TLS, and with
one thread on a completion queue at each end. It checksums nothing.""",
    "uring": """\
`msgr` is `async+uring` at both ends. The work is that of the TCP rows, with one worker at each end,
and the depth is that of each connection.""",
    "shm": """\
`msgr` is `async+shm`, between two processes of one user with one worker each. Each operation is
a request of the given size and an empty reply. `one copy` has `ms_async_shm_single_copy` at
`always`, and `two copies` has it at `never`, as between different users. The floor is two bare
polled rings of 1 MiB, which carry frames of the same sizes in batches, with one copy in and one
out. UCX (`UCX_TLS=sm`) polls, and copies large messages once. Its rate tests send one way only,
and its round trips carry the payload in both directions.""",
    "rdma": """\
For msgr, each operation is a request of the given size and an empty reply, or else one put or get,
with one worker at each end. The other programs checksum nothing, and their round trips carry the
payload in both directions. perftest uses raw verbs: `ib_send_lat` for round trips, the one-way
`ib_send_bw` for rates, and `ib_read_bw` for 4 MiB. UCX is measured at its transport layer, without
tag matching.""",
    "long-path": """\
Two guests, each of which delays its packets by 25 ms. As on a fast link, the bytes that one
connection keeps in flight set its rate. msgr has its default options, except that data checksums
are off, and each operation is a request of the given size and an empty reply. Both programs move
the same number of bytes from the first guest to the second, on one connection and at the same
depth. Each times from its first operation to its last completion, so connecting is left out, and
the growth of msgr's window and pools is not. A MB is 1,000,000 bytes for both.""",
    "siw": """\
Both ends are in one guest, whose device has no memory windows. msgr has its default options, except
that data checksums are off. Each operation is a request of the given size and an empty reply, or
else one put or get. `ib_write_bw -R` moves the same number of bytes at the same depth. Connecting
is not timed, and a MB is 1,000,000 bytes for both.""",
}


@dataclasses.dataclass(frozen=True)
class Row:
    stack: str
    key: str
    title: str
    work: Work
    # The pairs of contenders whose ratio is reported.
    ratios: list[tuple[str, str]]
    # Measured too, but in no ratio.
    others: tuple[str, ...] = ()
    # All contenders do as many operations as the fastest needs, and msgr's copies are reported.
    equal_bytes: bool = False

    @property
    def contenders(self) -> list[str]:
        named = {name for pair in self.ratios for name in pair} | set(self.others)
        return [name for name in NAMES if name in named]

    @property
    def is_round_trip(self) -> bool:
        return self.work.depth == 1 and self.work.connections == 1


Rates = dict[str, list[float]]
"""Each contender's operations a second in each run; none if it failed."""

CopiesByName = dict[str, list[Copies]]
"""What was copied in each run, for the contenders that are msgr."""


@dataclasses.dataclass(frozen=True)
class Finding:
    """A figure of msgr's alone."""
    title: str
    value: float


LOSSLESS = ("lossless", "msgr")
QUEUED = ("queued", "msgr")
SECURE = ("secure", "msgr")
POSIX = ("msgr", "posix")
CALLS = [("call", "msgr"), ("call", "grpc")]


def against_write(stack: str, key: str, title: str, size: int, depth: int, *others: str) -> Row:
    work = Work(size, depth, data_checksums=False, one_worker=False)
    return Row(stack, key, f"{title}, depth {depth}", work, [("msgr", "write")], others,
               equal_bytes=True)


ROWS = [
    Row("tcp", "sleeping", "64 B round trip, sleeping", Work(64, 1),
        [("msgr", "floor"), ("msgr", "ucx"), ("msgr", "zeromq")], ("lossless",)),
    Row("tcp", "polling", "64 B round trip, polling", Work(64, 1, polling=True),
        [("msgr", "floor")], ("ucx", "libfabric")),
    Row("tcp", "64", "64 B, depth 64", Work(64, 64),
        [("msgr", "floor"), ("msgr", "zeromq"), LOSSLESS, QUEUED, SECURE], ("ucx",)),
    Row("tcp", "4K", "4 KiB, depth 64", Work(4 * KIB, 64),
        [("msgr", "floor"), ("msgr", "zeromq"), LOSSLESS, QUEUED], ("ucx",)),
    Row("tcp", "64K", "64 KiB, depth 16", Work(64 * KIB, 16),
        [("msgr", "floor"), ("msgr", "zeromq"), LOSSLESS], ("ucx",)),
    Row("tcp", "4M", "4 MiB, depth 4", Work(4 * MIB, 4),
        [("msgr", "floor"), ("msgr", "ucx"), ("msgr", "zeromq"), LOSSLESS, SECURE]),

    Row("daemon", "mixed", "128 B, depth 64", Work(128, 64, spread=128), [("mixed", "msgr")]),
    Row("daemon", "throttled", "4 KiB, depth 64", Work(4 * KIB, 64), [("throttled", "msgr")]),
    Row("daemon", "crowd", "64 B, 100 connections, depth 1", Work(64, 1, connections=100),
        [("msgr", "floor")]),
    Row("daemon", "daemon", "4 KiB, 200 connections, depth 4",
        Work(4 * KIB, 4, one_worker=False, connections=200, spread=3 * KIB),
        [("daemon", "floor"), ("daemon_queued", "daemon")]),

    Row("calls", "sleeping", "64 B round trip, sleeping", Work(64, 1), CALLS),
    Row("calls", "64", "64 B, depth 64", Work(64, 64), CALLS),
    Row("calls", "4K", "4 KiB, depth 64", Work(4 * KIB, 64), CALLS),
    Row("calls", "1M", "1 MiB, depth 8", Work(MIB, 8), [*CALLS, ("stream", "msgr")]),

    Row("uring", "sleeping", "64 B round trip, sleeping", Work(64, 1), [POSIX]),
    Row("uring", "polling", "64 B round trip, polling", Work(64, 1, polling=True), [POSIX]),
    Row("uring", "64", "64 B, depth 64", Work(64, 64), [POSIX]),
    Row("uring", "4K", "4 KiB, depth 64", Work(4 * KIB, 64), [POSIX]),
    Row("uring", "64K", "64 KiB, depth 16", Work(64 * KIB, 16), [POSIX]),
    Row("uring", "4M", "4 MiB, depth 4", Work(4 * MIB, 4), [POSIX]),
    Row("uring", "crowd", "64 B, 100 connections, depth 1", Work(64, 1, connections=100), [POSIX]),
    Row("uring", "thousand", "64 B, 1,000 connections, depth 1", Work(64, 1, connections=1000),
        [POSIX]),

    Row("shm", "polling", "64 B round trip, polling", Work(64, 1, polling=True),
        [("msgr", "floor"), ("msgr", "ucx")]),
    Row("shm", "64", "64 B, depth 64, polling", Work(64, 64, polling=True),
        [("msgr", "floor")], ("ucx",)),
    Row("shm", "4K", "4 KiB, depth 64, polling", Work(4 * KIB, 64, polling=True),
        [("msgr", "floor")], ("ucx",)),
    Row("shm", "4M", "4 MiB, depth 4, polling", Work(4 * MIB, 4, polling=True),
        [("msgr", "floor"), ("msgr", "ucx")], ("one_copy", "two_copies")),
    Row("shm", "sleeping", "64 B round trip, sleeping", Work(64, 1), [POSIX]),
    Row("shm", "64", "64 B, depth 64, sleeping", Work(64, 64), [POSIX]),
    Row("shm", "4K", "4 KiB, depth 64, sleeping", Work(4 * KIB, 64), [POSIX]),
    Row("shm", "4M", "4 MiB, depth 4, sleeping", Work(4 * MIB, 4),
        [POSIX], ("one_copy", "two_copies")),

    Row("rdma", "sleeping", "64 B round trip, sleeping", Work(64, 1),
        [("msgr", "perftest")]),
    Row("rdma", "polling", "64 B round trip, polling", Work(64, 1, polling=True),
        [("msgr", "perftest")], ("ucx", "libfabric")),
    Row("rdma", "64", "64 B, depth 64", Work(64, 64), [("msgr", "perftest")]),
    Row("rdma", "4K", "4 KiB, depth 64", Work(4 * KIB, 64), [("msgr", "perftest")]),
    Row("rdma", "4M", "4 MiB, depth 4, data checksums off", Work(4 * MIB, 4, data_checksums=False),
        [("msgr", "perftest"), ("put", "perftest"), ("get", "perftest")]),

    against_write("long-path", "16K", "16 KiB", 16 * KIB, 256),
    against_write("long-path", "64K", "64 KiB", 64 * KIB, 64),
    against_write("long-path", "256K", "256 KiB", 256 * KIB, 16),
    against_write("long-path", "4M", "4 MiB", 4 * MIB, 4),

    against_write("siw", "4M", "4 MiB", 4 * MIB, 4, "put", "get"),
]
