import sys

from mrgraph.cli import main

sys.exit(main())
