"""A frame of a film: the screen, and a bar for each action's Q-value beside it."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from dqn.loops.evaluation import Moment

BACKGROUND, TEXT, FAINT = (24, 28, 33), (235, 238, 241), (150, 158, 168)
BAR, CHOSEN = (86, 130, 170), (240, 170, 40)
MOST_BARS = 18  # with more actions, the best are shown
PANEL, MARGIN, HEADER = 260, 10, 50  # pixels
LEAST_ROW, MOST_ROW = 14, 28
WIDEST = 640
RELAXATION = 0.05  # the share of its excess by which the bars' range narrows in each frame


@lru_cache(maxsize=4096)
def _lettering(text: str) -> Image.Image:
    """Cached, because setting text is most of a frame's cost."""
    font = ImageFont.load_default(12)
    mask = Image.new("L", (max(round(font.getlength(text)), 1), LEAST_ROW))
    ImageDraw.Draw(mask).text((0, 0), text, 255, font)
    return mask


class Painter:
    def __init__(self, action_names: Sequence[str], screen: np.ndarray, height: int) -> None:
        """The screen is scaled to at most `height`: up by a whole factor, to keep pixels sharp."""
        self._names = [name[:14] for name in action_names]
        scale = min(height / screen.shape[0], WIDEST / screen.shape[1])
        self._filter = Image.Resampling.NEAREST if scale >= 1 else Image.Resampling.BOX
        scale = int(scale) or scale
        self._screen = (
            max(round(screen.shape[1] * scale), 1),
            max(round(screen.shape[0] * scale), 1),
        )
        bars = min(len(action_names), MOST_BARS)
        down = max(self._screen[1], HEADER + bars * LEAST_ROW + MARGIN)
        self._row = min((down - HEADER - MARGIN) // bars, MOST_ROW)
        self._indent = 6 + max(_lettering(name).width for name in self._names)
        across = self._screen[0] + PANEL
        self.size = across + across % 2, down + down % 2  # H.264 needs even sides
        self._range: tuple[float, float] | None = None

    def paint(self, screen: np.ndarray, moment: Moment) -> Image.Image:
        frame = Image.new("RGB", self.size, BACKGROUND)
        picture = Image.fromarray(screen).resize(self._screen, self._filter)
        frame.paste(picture, (0, (self.size[1] - picture.height) // 2))
        left, right = self._screen[0] + MARGIN, self.size[0] - MARGIN

        def write(text: str, x: int, y: int, colour: tuple[int, int, int]) -> None:
            mask = _lettering(text)
            frame.paste(colour, (min(x, right - mask.width), y), mask)

        write(f"Score {moment.score:g}", left, MARGIN, TEXT)
        write(f"Step {moment.step:,}", right, MARGIN, FAINT)
        if moment.action is None:
            write("The episode is over.", left, HEADER - 20, FAINT)
            return frame
        write("Q(s, a)", right, HEADER - 20, FAINT)
        q, best = np.nan_to_num(moment.q, posinf=0), np.argsort(-moment.q, kind="stable")
        shown = np.sort(best[moment.q[best] != -np.inf][:MOST_BARS])  # no bar if illegal
        start, room = left + self._indent, right - left - self._indent - 52
        for row, (action, share) in enumerate(zip(shown, self._shares(q[shown]), strict=True)):
            top, is_chosen = HEADER + row * self._row, action == moment.action
            bar = (start, top + 2, start + 3 + round(share * (room - 3)), top + self._row - 2)
            frame.paste(CHOSEN if is_chosen else BAR, bar)
            middle, colour = top + (self._row - LEAST_ROW) // 2, TEXT if is_chosen else FAINT
            write(self._names[action], left, middle, colour)
            write(f"{moment.q[action]:#.4g}".removesuffix("."), right, middle, colour)
        return frame

    def _shares(self, q: np.ndarray) -> np.ndarray:
        """Actions differ by far less than their values, so the bars span the recent range only."""
        least, most = float(q.min()), float(q.max())
        low, high = self._range or (least, most)
        low = min(least, low + RELAXATION * (least - low))
        high = max(most, high + RELAXATION * (most - high))
        self._range = low, high
        return (q - low) / (high - low) if high > low else np.full(len(q), 0.5)
