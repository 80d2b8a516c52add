"""`dqn tune`: its options."""

import argparse
from pathlib import Path

from dqn.errors import BadInput

MOST_RUNS = 10_000


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "dqn tune",
        description="Search for better settings, check them on fresh seeds, and write "
        "runs/NAME/best.yaml. Repeat the command to continue a search.",
        epilog="For example: dqn tune name=acrobot env=Acrobot-v1 --trials 40",
    )
    parser.add_argument(
        "overrides",
        nargs="*",
        metavar="KEY=VALUE",
        help="as for dqn train, with name=NAME; a key that is set here is not searched",
    )
    parser.add_argument("--trials", type=int, default=20, metavar="N", help="in all; default: 20")
    parser.add_argument(
        "--seeds",
        type=int,
        default=5,
        metavar="N",
        help="fresh seeds on which the winner meets the defaults; default: 5",
    )
    parser.add_argument("--space", type=Path, metavar="FILE", help="search this space instead")
    parser.add_argument("--show-space", action="store_true", help="print the space, and stop")
    parser.add_argument("--no-prune", action="store_true", help="run every trial to its end")
    return parser


def tune(argv: list[str]) -> None:
    args = _parser().parse_intermixed_args(argv)
    for option, value, least in (("--trials", args.trials, 1), ("--seeds", args.seeds, 2)):
        if not least <= value <= MOST_RUNS:
            raise BadInput(f"{option} {value}: should be from {least} to {MOST_RUNS:,}.")
    from dqn.tuning.request import read_request
    from dqn.tuning.space import as_yaml

    request = read_request(args.overrides, args.space and args.space.expanduser())
    if args.show_space:
        print(as_yaml(request.space), end="", flush=True)
    else:
        from dqn.tuning.search import search  # only this needs Optuna

        print(search(request, args.trials, args.seeds, prune=not args.no_prune), flush=True)
