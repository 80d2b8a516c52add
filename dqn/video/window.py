"""Showing frames on the screen, at the environment's own pace."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

import pygame
from PIL import Image

from dqn.errors import BadInput

UNSEEN_DRIVERS = ("offscreen", "dummy")  # which SDL takes without a word where there is no screen


@contextmanager
def display() -> Iterator[None]:
    """Enter this before making an environment, which would start pygame without a screen."""
    pygame.display.quit()
    try:
        with suppress(pygame.error):
            pygame.display.init()
        driver = pygame.display.get_init() and pygame.display.get_driver()
        if not driver or (driver in UNSEEN_DRIVERS and driver != os.environ.get("SDL_VIDEODRIVER")):
            raise BadInput("There is no display for a window. Without --window, a film is written.")
        yield
    finally:
        pygame.display.quit()


def show(frames: Iterable[Image.Image], size: tuple[int, int], rate: float, title: str) -> None:
    """Until the frames end, the window is closed or Escape is pressed."""
    window, clock = pygame.display.set_mode(size), pygame.time.Clock()
    pygame.display.set_caption(title)
    for frame in frames:
        window.blit(pygame.image.frombytes(frame.tobytes(), size, "RGB"), (0, 0))
        pygame.display.flip()
        clock.tick(rate)
        if any(map(_asks_to_close, pygame.event.get())):
            return


def _asks_to_close(event: pygame.event.Event) -> bool:
    is_escape = event.type == pygame.KEYDOWN and event.key == pygame.K_ESCAPE
    return is_escape or event.type == pygame.QUIT
