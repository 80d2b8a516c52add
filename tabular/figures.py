"""Redraw the textbook figures: python -m tabular.figures DIRECTORY"""

import argparse
from pathlib import Path

from tabular.textbook.figures import draw_all


def main() -> None:
    parser = argparse.ArgumentParser("python -m tabular.figures", description=__doc__)
    parser.add_argument("directory", type=Path, help="where to write the PNG files")
    parser.add_argument("--runs", type=int, default=100, help="seeds for each curve (default 100)")
    arguments = parser.parse_args()
    if arguments.runs < 1:
        parser.error("--runs must be at least 1")
    try:
        print(*draw_all(arguments.directory, arguments.runs), sep="\n")
    except OSError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
