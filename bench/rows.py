"""What is measured, and what it is compared with."""

import dataclasses

from contenders import Work

KIB = 1 << 10
MIB = 1 << 20

# The keys are methods of Contenders.
NAMES = {
    "msgr": "msgr",
    "lossless": "msgr lossless",
    "queued": "msgr queued",
    "secure": "msgr secure",
    "put": "msgr put",
    "get": "msgr get",
    "floor": "floor",
    "zeromq": "ZeroMQ",
    "ucx": "UCX",
    "libfabric": "libfabric",
    "perftest": "perftest",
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
    "rdma": """\
For msgr, each operation is a request of the given size and an empty reply, or else one put or get,
with one worker at each end. The other programs checksum nothing, and their round trips carry the
payload in both directions. perftest uses raw verbs: `ib_send_lat` for round trips, the one-way
`ib_send_bw` for rates, and `ib_read_bw` for 4 MiB. UCX is measured at its transport layer, without
tag matching.""",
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

    @property
    def contenders(self) -> list[str]:
        named = {name for pair in self.ratios for name in pair} | set(self.others)
        return [name for name in NAMES if name in named]

    @property
    def is_round_trip(self) -> bool:
        return self.work.depth == 1


Rates = dict[str, list[float]]
"""Each contender's operations a second in each run; none if it failed."""


@dataclasses.dataclass(frozen=True)
class Finding:
    """A figure of msgr's alone."""
    title: str
    value: float


LOSSLESS = ("lossless", "msgr")
QUEUED = ("queued", "msgr")
SECURE = ("secure", "msgr")

ROWS = [
    Row("tcp", "sleeping", "64 B round trip, sleeping", Work(64, 1),
        [("msgr", "floor"), ("msgr", "ucx")], ("lossless", "zeromq")),
    Row("tcp", "polling", "64 B round trip, polling", Work(64, 1, polling=True),
        [("msgr", "floor")], ("ucx", "libfabric")),
    Row("tcp", "64", "64 B, depth 64", Work(64, 64),
        [("msgr", "floor"), ("msgr", "zeromq"), LOSSLESS, QUEUED, SECURE], ("ucx",)),
    Row("tcp", "4K", "4 KiB, depth 64", Work(4 * KIB, 64),
        [("msgr", "floor"), LOSSLESS, QUEUED], ("zeromq", "ucx")),
    Row("tcp", "64K", "64 KiB, depth 16", Work(64 * KIB, 16),
        [("msgr", "floor"), LOSSLESS], ("zeromq", "ucx")),
    Row("tcp", "4M", "4 MiB, depth 4", Work(4 * MIB, 4),
        [("msgr", "floor"), ("msgr", "ucx"), LOSSLESS, SECURE], ("zeromq",)),

    Row("rdma", "sleeping", "64 B round trip, sleeping", Work(64, 1),
        [("msgr", "perftest")]),
    Row("rdma", "polling", "64 B round trip, polling", Work(64, 1, polling=True),
        [("msgr", "perftest")], ("ucx", "libfabric")),
    Row("rdma", "64", "64 B, depth 64", Work(64, 64), [("msgr", "perftest")]),
    Row("rdma", "4K", "4 KiB, depth 64", Work(4 * KIB, 64), [("msgr", "perftest")]),
    Row("rdma", "4M", "4 MiB, depth 4, data checksums off", Work(4 * MIB, 4, data_checksums=False),
        [("msgr", "perftest"), ("put", "perftest"), ("get", "perftest")]),
]
