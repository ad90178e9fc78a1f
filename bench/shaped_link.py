"""Two network namespaces with a link of 1 Gb/s between them. It needs no privileges."""

import contextlib
import dataclasses
import subprocess
from collections.abc import Iterator

from contenders import Command, RunFailed, output_of

# The queue holds 1,000 full frames, as that of an Ethernet card does by default.
SHAPE = ("tbf", "rate", "1gbit", "burst", "128k", "limit", 1000 * 1514)


@dataclasses.dataclass(frozen=True)
class Host:
    ip: str
    # The words to put before a command, to run it there.
    enter: Command = ()


def enter(pid: int) -> Command:
    return ["nsenter", "--target", pid, "--user", "--net", "--preserve-credentials"]


@contextlib.contextmanager
def namespace(unshare: Command) -> Iterator[int]:
    """Gives the id of a process that holds the namespace, and that ends with this one."""
    with subprocess.Popen([*map(str, unshare), "sh", "-c", "echo; exec cat"],
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout
        if not holder.stdout.readline():
            raise RunFailed("cannot make a network namespace; the shaped link needs user "
                            "namespaces")
        yield holder.pid


@contextlib.contextmanager
def hosts() -> Iterator[tuple[Host, Host]]:
    with namespace(["unshare", "--map-root-user", "--net"]) as first, \
            namespace([*enter(first), "unshare", "--net"]) as second:
        output_of([*enter(first), "ip", "link", "add", "eth0", "type", "veth",
                   "peer", "name", "eth0", "netns", second])
        pair = Host("192.0.2.1", enter(first)), Host("192.0.2.2", enter(second))
        for host in pair:
            output_of([*host.enter, "ip", "address", "add", f"{host.ip}/24", "dev", "eth0"])
            output_of([*host.enter, "tc", "qdisc", "add", "dev", "eth0", "root", *SHAPE])
            output_of([*host.enter, "ip", "link", "set", "eth0", "up"])
        yield pair
