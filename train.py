"""`python train.py ARGS` is `dqn train ARGS`."""

import sys

from dqn.cli.main import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
