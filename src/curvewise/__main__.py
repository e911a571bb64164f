"""`python -m curvewise` is the `curvewise` command."""

import sys

from curvewise.cli import main

sys.exit(main())
