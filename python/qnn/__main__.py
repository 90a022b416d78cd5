"""`python -m qnn` is the `qnn` command."""

import sys

from qnn._cli import main

sys.exit(main())
