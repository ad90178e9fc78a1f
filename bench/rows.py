"""What is measured, and the targets."""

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
Each figure is a request of that size and an empty reply, over loopback, with one worker at each
end. A round trip is the mean of a run. `lossless` is a lossless session, `queued` sends from
outside the worker and uses queued dispatch, and `secure` encrypts. The floor moves the same bytes
and checksums on bare sockets. The peers do less: ZeroMQ, UCX and libfabric checksum nothing, and
UCX's rate tests are one-way and always poll. The round trips of UCX and libfabric carry the payload
both ways.""",
    "rdma": """\
Each msgr figure is a request of that size and an empty reply, or one put or get, with one worker at
each end. A round trip is the mean of a run. The peers checksum nothing, and their round trips carry
the payload both ways. perftest is raw verbs: `ib_send_lat`, and the one-way `ib_send_bw` and, for
4 MiB, `ib_read_bw`. UCX is its transport layer, with no tag matching.""",
}


@dataclasses.dataclass(frozen=True)
class Row:
    stack: str
    key: str
    title: str
    work: Work
    # (ours, other, factor): a round trip takes at most, and a rate is at least, that many times
    # the other's.
    targets: list[tuple[str, str, float]]
    # Measured for comparison, without a target.
    others: tuple[str, ...] = ()

    @property
    def contenders(self) -> list[str]:
        named = {name for target in self.targets for name in target[:2]} | set(self.others)
        return [name for name in NAMES if name in named]

    @property
    def is_round_trip(self) -> bool:
        return self.work.depth == 1


Rates = dict[str, list[float]]
"""Each contender's operations a second in each run; none if it failed."""


@dataclasses.dataclass(frozen=True)
class Finding:
    """A figure of msgr's alone, with the most that it may be."""
    title: str
    value: float
    limit: float | None = None


LOSSLESS = ("lossless", "msgr", 0.9)
QUEUED = ("queued", "msgr", 0.5)
SECURE = ("secure", "msgr", 0.5)

ROWS = [
    Row("tcp", "sleeping", "64 B round trip, sleeping", Work(64, 1),
        [("msgr", "floor", 1.2), ("msgr", "ucx", 1.0)], ("lossless", "zeromq")),
    Row("tcp", "polling", "64 B round trip, polling", Work(64, 1, polling=True),
        [("msgr", "floor", 1.1)], ("ucx", "libfabric")),
    Row("tcp", "64", "64 B, depth 64", Work(64, 64),
        [("msgr", "floor", 0.5), ("msgr", "zeromq", 2.0), LOSSLESS, QUEUED, SECURE], ("ucx",)),
    Row("tcp", "4K", "4 KiB, depth 64", Work(4 * KIB, 64),
        [("msgr", "floor", 0.8), LOSSLESS, QUEUED], ("zeromq", "ucx")),
    Row("tcp", "64K", "64 KiB, depth 16", Work(64 * KIB, 16),
        [("msgr", "floor", 0.9), LOSSLESS], ("zeromq", "ucx")),
    Row("tcp", "4M", "4 MiB, depth 4", Work(4 * MIB, 4),
        [("msgr", "floor", 1.0), ("msgr", "ucx", 0.95), LOSSLESS, SECURE], ("zeromq",)),

    Row("rdma", "sleeping", "64 B round trip, sleeping", Work(64, 1),
        [("msgr", "perftest", 1.3)]),
    Row("rdma", "polling", "64 B round trip, polling", Work(64, 1, polling=True),
        [("msgr", "perftest", 2.0)], ("ucx", "libfabric")),
    Row("rdma", "64", "64 B, depth 64", Work(64, 64), [("msgr", "perftest", 1.0)]),
    Row("rdma", "4K", "4 KiB, depth 64", Work(4 * KIB, 64), [("msgr", "perftest", 0.6)]),
    Row("rdma", "4M", "4 MiB, depth 4, data checksums off", Work(4 * MIB, 4, data_checksums=False),
        [("msgr", "perftest", 0.85), ("put", "perftest", 0.85), ("get", "perftest", 0.85)]),
]
