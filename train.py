"""`python train.py ARGS` is `dqn train ARGS`."""

import sys

from dqn.app.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
