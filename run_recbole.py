"""RecBole's quick start with the plugin loaded: the same as `wpgrec run`."""

import sys

from recbole_wpgrec.cli import main

if __name__ == "__main__":
    sys.exit(main(["run", *sys.argv[1:]]))
