import sys

from convcp.cli import main

sys.exit(main())
