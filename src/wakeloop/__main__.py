"""`python -m wakeloop`."""

import sys

from wakeloop.cli import main

if __name__ == "__main__":
    sys.exit(main())
