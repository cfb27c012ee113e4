"""With no arguments, the quick leaderboard on ml-100k. Otherwise one run, with the flags of run_recbole.py."""

import sys

from recbole_pd.cli import main

if __name__ == "__main__":
    main(["run", *sys.argv[1:]])
