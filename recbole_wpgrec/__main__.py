import sys

from recbole_wpgrec.cli import main

sys.exit(main())
