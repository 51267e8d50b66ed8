"""Runs Warpfleet's benchmarks from Python, and gives their results as records for pandas.

import pandas, warpfleet
frame = pandas.DataFrame(warpfleet.run("transpose.toml", targets="emulated:h100", axes={"n": [1024, 4096]}))
"""

from ._api import results, run
from ._errors import BadInputError, RunFailedError, WarpfleetError
from ._records import Record

__all__ = ["BadInputError", "Record", "RunFailedError", "WarpfleetError", "results", "run"]
