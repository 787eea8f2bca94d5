"""`python -m specloom`."""

import os
import sys

# `python -m` puts the current folder first on the path, where a cloned repository's files would be imported
# in place of the real modules. The `specloom` command doesn't have it there either.
if not sys.flags.safe_path and os.path.isdir(sys.path[0]) and os.path.samefile(sys.path[0], os.curdir):
    del sys.path[0]

from specloom.cli.main import main

main()
