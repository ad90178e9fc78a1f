"""The long path: two guests with a delay between them. The first measures, and the second serves.

The first asks for each server over a connection that is silent during a run.
"""

import contextlib
import os
import subprocess
from collections.abc import Iterator
from multiprocessing.connection import Client, Listener

from contenders import Command, RunFailed, Server, output_of, server

ONE_WAY_DELAY = "25ms"
CONTROL_PORT = 18000


def delay_the_link() -> None:
    # The default limit of 1,000 packets would drop some of those in flight.
    output_of(["tc", "qdisc", "add", "dev", "eth0", "root", "netem", "delay", ONE_WAY_DELAY,
               "limit", 100_000])


def is_this_one() -> bool:
    return os.environ["MSGR_VM_HOST"] == "2"


def serve() -> None:
    """Runs the servers that the first guest asks for, until it hangs up."""
    delay_the_link()
    with Listener((os.environ["MSGR_TEST_IP"], CONTROL_PORT)) as listener:
        subprocess.run(["vm-sync", "listening"], check=True)
        with listener.accept() as control, contextlib.suppress(EOFError):
            while True:
                command, port = control.recv()
                try:
                    with server(command, port) as running:
                        control.send(running.pid)
                        while control.recv() == "stop":
                            control.send(running.stop())
                except RunFailed as problem:
                    control.send(RunFailed(str(problem)))


class OtherHost:
    """The first guest's handle on the second."""

    def __init__(self) -> None:
        delay_the_link()
        subprocess.run(["vm-sync", "listening"], check=True)
        self._control = Client((os.environ["MSGR_TEST_PEER_IP"], CONTROL_PORT))

    @contextlib.contextmanager
    def server(self, command: Command, port: int) -> Iterator[Server]:
        """As contenders.server(), on the second guest."""
        self._control.send((command, port))
        pid = self._control.recv()
        if isinstance(pid, RunFailed):
            raise pid
        try:
            yield Server(pid, self._stop)
        finally:
            self._control.send("kill")

    def _stop(self) -> str:
        self._control.send("stop")
        return str(self._control.recv())
