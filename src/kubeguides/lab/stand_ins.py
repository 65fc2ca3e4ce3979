"""Run stand-in controllers: functions that are called again whenever their objects change."""

import logging
import time
from collections.abc import Callable, Sequence
from threading import Event, Thread
from typing import NamedTuple

import msgspec

from kubeguides.errors import ApiError
from kubeguides.kube import Cluster, Kind
from kubeguides.kube.source import Json

_log = logging.getLogger(__name__)
_LOST_A_RACE = (404, 409)


class StandIn(NamedTuple):
    """`reconcile` reads the cluster afresh and writes only what differs, so that it settles."""

    watches: Sequence[Kind]
    reconcile: Callable[[Cluster], None]


def run_stand_in(cluster: Cluster, stand_in: StandIn) -> None:
    changed = Event()
    changed.set()
    for kind in stand_in.watches:
        watch(cluster, kind, lambda _: changed.set())

    def reconcile() -> None:
        changed.wait()
        # Let a burst of changes arrive, so that one pass serves them all.
        time.sleep(0.02)
        changed.clear()
        try:
            stand_in.reconcile(cluster)
        except Exception:
            changed.set()
            raise

    _forever(reconcile)


def watch(cluster: Cluster, kind: Kind, seen: Callable[[Json], None]) -> None:
    """In the background, call `seen` with each object of the kind, and again when it changes."""
    version = 0

    def follow() -> None:
        nonlocal version
        # After any fault, start again from the full list.
        newest, version = version, 0
        query = {"watch": "true", "timeoutSeconds": 20, "resourceVersion": newest or None}
        for line in cluster.transport.send("GET", cluster.path(kind), query=query, stream=True):
            event = msgspec.json.decode(line)
            if event["type"] == "ERROR":
                return
            newest = max(newest, int(event["object"]["metadata"]["resourceVersion"]))
            seen(event["object"])
        version = newest

    _forever(follow)


def _forever(work: Callable[[], None]) -> None:
    def loop() -> None:
        while True:
            try:
                work()
            except Exception as error:
                raced = isinstance(error, ApiError) and error.status in _LOST_A_RACE
                if not raced:
                    _log.exception("a stand-in failed, and will try again")
                time.sleep(0.1 if raced else 1)

    Thread(target=loop, daemon=True).start()
