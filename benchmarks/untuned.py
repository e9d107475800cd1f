"""Do the defaults learn? Each run gets only --env, --algo, a limit and a seed.

These are the cases of scores.py whose names begin with "untuned".
"""

import sys

from scores import main

if __name__ == "__main__":
    sys.exit(main("untuned*", __doc__))
