"""`python -m warpfleet`, which hands its process over to the binary."""

import os
import sys

from ._command import environment, find_binary
from ._errors import WarpfleetError

if __name__ == "__main__":
    try:
        binary = find_binary()
        os.execve(binary, [str(binary), *sys.argv[1:]], environment())
    except (WarpfleetError, OSError) as error:
        sys.exit(f"error: {error}")
