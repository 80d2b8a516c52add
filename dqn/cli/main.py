"""The command line. Each command imports what it needs, so that none waits for the others'."""

import argparse
import atexit
import gc
import json
import statistics
import sys
from collections.abc import Callable
from pathlib import Path

from dqn.errors import BadInput, Interrupted, RunFailed
from dqn.text import safe_output


def _answer(text: str) -> None:
    """Print a command's result. Losing it is an error, unless its reader has left (`| head`)."""
    print(text, flush=True)
    fault = getattr(sys.stdout, "fault", None)
    if isinstance(fault, OSError) and not isinstance(fault, BrokenPipeError):
        raise fault


def _resume(args: argparse.Namespace) -> None:
    # A run that is given a launcher is a sweep of one.
    if (Path(args.run).expanduser() / "config.yaml").exists() and not any(
        "launcher" in word.partition("=")[0] for word in args.overrides
    ):
        import dqn

        dqn.resume(args.run, overrides=args.overrides, imports=args.imports)
    else:
        from dqn.sweeps import launch

        launch.resume(args.run, args.overrides, args.imports)


def _eval(args: argparse.Namespace) -> None:
    import dqn
    from dqn.runs.run import Run
    from dqn.training.policy import describe_outcomes

    outcomes = dqn.evaluate(
        args.run,
        best=args.best,
        episodes=args.episodes,
        seed=args.seed,
        overrides=args.overrides,
        device=args.device,
        imports=args.imports,
    )
    if not args.json:
        label = "Score of the best policy, on fresh episodes" if args.best else "Score"
        _answer(f"{label}: {describe_outcomes(outcomes, Run.open(args.run).config)}.")
        return
    returns = [outcome.score for outcome in outcomes]
    result = {
        "mean": statistics.fmean(returns),
        "std": statistics.pstdev(returns),
        "episodes": len(returns),
        "returns": returns,
        "lengths": [outcome.length for outcome in outcomes],
        "capped": sum(outcome.capped for outcome in outcomes),
    }
    _answer(json.dumps(result))


def _play(args: argparse.Namespace) -> None:
    import dqn

    video = dqn.play(
        args.run,
        args.out,
        best=args.best,
        window=args.window,
        seed=args.seed,
        steps=args.steps,
        imports=args.imports,
    )
    _answer(video.describe())


def _export(args: argparse.Namespace) -> None:
    import dqn

    _answer(dqn.export(args.run, args.out, best=args.best, imports=args.imports).describe())


def _status(args: argparse.Namespace) -> None:
    from dqn.reports.status import as_text, status

    rows = status(args.directory)
    _answer(json.dumps(rows) if args.json else as_text(rows))


def _report(args: argparse.Namespace) -> None:
    import dqn

    by = [key for keys in args.by for key in keys.split(",")]
    report = dqn.report(
        args.directory,
        by=by,
        pool_sources=args.pool_sources,
        labels=dict(args.label),
        smooth=args.smooth,
    )
    _answer(report.describe(report.write(args.out)))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("dqn", description="Value-based reinforcement learning.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    commands.add_parser("train", help="train an agent; `dqn train --help` lists the keys")
    commands.add_parser("tune", help="search for better settings, and check them on fresh seeds")

    def add(name: str, does: str, call: Callable[..., None]) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=does, description=does)
        command.set_defaults(call=call)
        return command

    def on_runs(name: str, does: str, call: Callable[..., None]) -> argparse.ArgumentParser:
        command = add(name, does, call)
        command.add_argument("directory", metavar="DIR", help="a directory with runs at any depth")
        return command

    def on_run(name: str, does: str, call: Callable[..., None]) -> argparse.ArgumentParser:
        command = add(name, does, call)
        command.add_argument("run", metavar="RUN", help="a run directory")
        command.add_argument(
            "--import",
            dest="imports",
            action="append",
            default=[],
            metavar="MODULE",
            help="a module that holds your own environment, network, loss or target",
        )
        return command

    def on_policy(name: str, does: str, call: Callable[..., None]) -> argparse.ArgumentParser:
        command = on_run(name, does, call)
        command.add_argument(
            "--best",
            action="store_true",
            help="the policy with the best evaluation, not the latest",
        )
        return command

    resume = on_run("resume", "continue or extend a run, or all the runs of a sweep", _resume)
    resume.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="such as steps=2e7")

    evaluate = on_policy("eval", "score a run's policy", _eval)
    evaluate.add_argument(
        "overrides", nargs="*", metavar="env_kwargs.NAME=VALUE", help="change the environment"
    )
    evaluate.add_argument("--episodes", type=int, metavar="N", help="default: the run's")
    evaluate.add_argument("--seed", type=int, metavar="N", help="default: the run's")
    evaluate.add_argument("--device", default="cpu", help="default: cpu")
    evaluate.add_argument("--json", action="store_true", help="print the result as JSON")

    play = on_policy("play", "film an episode of a run's policy, with its Q-values", _play)
    play.add_argument("--window", action="store_true", help="show it live, and write no file")
    play.add_argument("--out", metavar="FILE", help="a .gif or .mp4; default: RUN/play.gif")
    play.add_argument("--seed", type=int, metavar="N", help="default: the run's")
    play.add_argument("--steps", type=int, metavar="N", help="stop a longer episode here")

    export = on_policy("export", "write a run's policy as a model that needs no dqn-lab", _export)
    export.add_argument("--out", metavar="FILE", help="an .onnx or .pt2; default: RUN/policy.onnx")

    status = on_runs("status", "list runs with their state, progress and score", _status)
    status.add_argument("--json", action="store_true", help="print the rows as JSON")

    report = on_runs("report", "write a page of curves and statistics", _report)
    report.add_argument(
        "--by",
        action="append",
        default=[],
        metavar="KEY",
        help="group by this key, which may be repeated; default: all settings that differ",
    )
    report.add_argument(
        "--label",
        action="append",
        nargs=2,
        default=[],
        metavar=("NAME", "TEXT"),
        help="show TEXT for the group or environment NAME; may be repeated",
    )
    report.add_argument(
        "--smooth", type=int, default=1, metavar="N", help="average each curve over N points"
    )
    report.add_argument("--out", metavar="DIR", help="default: DIR/report")
    report.add_argument(
        "--pool-sources", action="store_true", help="pool runs whose source code differs"
    )
    return parser


def _dispatch(argv: list[str]) -> None:
    if argv[:1] == ["train"]:
        from dqn.cli.train import train

        return train(argv[1:])
    if argv[:1] == ["tune"]:
        from dqn.cli.tune import tune

        return tune(argv[1:])
    parser = _parser()
    args, rest = parser.parse_known_args(argv)
    if "overrides" in args and not any(word.startswith("-") for word in rest):
        args.overrides += rest  # argparse loses those that follow an option
    elif rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    try:
        args.call(args)
    except SystemExit as error:  # only users' code raises it here, and its 0 would mean success
        from dqn.runs.messages import cause_of

        raise RunFailed(cause_of(error)) from error


def main(argv: list[str] | None = None) -> None:
    """Exit with 2 for bad input, 1 for a failed run, and 128 + N after signal N."""
    atexit.register(gc.freeze)  # or Python searches all of PyTorch's objects as it exits
    with safe_output():
        try:
            _dispatch(sys.argv[1:] if argv is None else argv)
        except (BadInput, RunFailed, OSError) as error:
            from dqn.config import secrets

            print(f"error: {secrets.hide(str(error))}", file=sys.stderr)
            sys.exit(2 if isinstance(error, BadInput) else 1)
        except KeyboardInterrupt as signal:
            sys.exit(128 + (signal.signal_number if isinstance(signal, Interrupted) else 2))
