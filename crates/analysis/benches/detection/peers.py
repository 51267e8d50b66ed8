"""Runs Apache Otava or asv, with its defaults, on the series that the detection benchmark sends.

Prints the peer's name and version, then answers each line of times with a line of the changes' indices.
"""

import sys
from collections.abc import Callable
from importlib.metadata import version


def otava_changes(times: list[float]) -> list[int]:
    from otava.analysis import compute_change_points  # type: ignore[import-not-found, import-untyped, unused-ignore]

    changes, _weak = compute_change_points(times)
    return [int(change.index) for change in changes]


def asv_changes(times: list[float]) -> list[int]:
    from asv.step_detect import detect_steps  # type: ignore[import-not-found, import-untyped, unused-ignore]

    return [int(start) for start, *_ in detect_steps(times)[1:]]


PEERS: dict[str, Callable[[list[float]], list[int]]] = {"apache-otava": otava_changes, "asv": asv_changes}


def main() -> None:
    if len(sys.argv) != 2 or sys.argv[1] not in PEERS:
        sys.exit(f"name one peer: {' or '.join(PEERS)}")
    name = sys.argv[1]
    print(name, version(name), flush=True)
    for line in sys.stdin:
        print(*PEERS[name]([float(time) for time in line.split()]), flush=True)


if __name__ == "__main__":
    main()
