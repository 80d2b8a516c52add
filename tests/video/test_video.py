import io
import random
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
from PIL import Image
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

import dqn
from dqn.config.user_code import UserCode
from dqn.loops.evaluation import Moment
from dqn.runs.board import Board
from dqn.video import painter
from dqn.video.clip import Clip
from dqn.video.stages import open_stage


class Lamp(gymnasium.Env):
    """Red, green, blue, white. Action 6 pays 1, and action 5 nothing."""

    COLOURS = ((255, 0, 0), (0, 255, 0), (0, 0, 255), (255, 255, 255))
    observation_space = gymnasium.spaces.Discrete(4)
    action_space = gymnasium.spaces.Discrete(2, start=5)

    def reset(self, *, seed=None, options=None):
        self.state = 0
        return 0, {}

    def step(self, action):
        self.state += 1
        return self.state, float(action == 6), self.state == 3, False, {}

    def render(self):
        random.random(), np.random.random()  # noqa: NPY002
        return np.full((9, 9, 3), self.COLOURS[self.state], np.uint8)


class Dark(Lamp):
    render = gymnasium.Env.render


def train(env):
    return dqn.train("q_learning", env, steps=300, eval={"episodes": 1}, quiet=True).directory


def colours(file):
    with Image.open(file) as film:
        frames = (film.seek(index) or film.convert("RGB") for index in range(film.n_frames))
        return [frame.getpixel((20, film.height // 2)) for frame in frames]


def clips(directory, env, frames):
    Path("board").mkdir()
    with closing(Board(Path("board"), {})) as board:
        event = dqn.Event(7, {}, [], SimpleNamespace(policy=dqn.load(directory)), board, None)
        Clip(UserCode(objects={"env": env}), frames)(event)
    events = LegacyEventFileLoader(str(next(Path("board").iterdir()))).Load()
    return [value for event in events for value in event.summary.value]


def test_a_gif_shows_every_state_of_the_greedy_episode():
    directory = train(Lamp)
    video = dqn.play(directory, "new/film.gif", env=Lamp)
    assert (video.steps, video.score, video.whole) == (3, 3, True)
    assert colours(video.path) == list(Lamp.COLOURS)
    assert not dqn.play(directory, steps=1, env=Lamp).whole
    assert colours(directory / "play.gif") == list(Lamp.COLOURS[:2])


def test_an_mp4_decodes_to_the_same_colours():
    ffmpeg = pytest.importorskip("imageio_ffmpeg")
    dqn.play(train(Lamp), "film.mp4", env=Lamp)
    about, *frames = ffmpeg.read_frames("film.mp4")
    width, height = about["size"]
    pixels = [np.frombuffer(f, np.uint8).reshape(height, width, 3)[200, 20] for f in frames]
    np.testing.assert_allclose(pixels, Lamp.COLOURS, atol=8)


def test_refusals_leave_no_file(cli):
    directory = train(Dark)
    with pytest.raises(dqn.BadInput, match="cannot be drawn"):
        dqn.play(directory, "film.gif", env=Dark)
    assert "should end in .gif or .mp4" in cli("play --out film.avi", directory).err
    assert "--import" in cli("play --out film.gif", directory).err
    assert not list(Path().glob("film*"))


def test_a_window_shows_the_episode_until_it_is_closed(monkeypatch):
    import pygame

    directory, shown = train(Lamp), []

    def look():
        window = pygame.display.get_surface()
        shown.append(window.get_at((20, window.get_height() // 2))[:3])
        if len(shown) == 6:
            pygame.event.post(pygame.event.Event(pygame.QUIT))

    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setattr(pygame.display, "flip", look)
    whole, closed = (dqn.play(directory, window=True, best=True, env=Lamp) for _ in range(2))
    assert shown == [*Lamp.COLOURS, *Lamp.COLOURS[:2]]
    assert (whole.score, closed.score) == (3, 1) and not list(directory.glob("play*"))
    monkeypatch.setenv("SDL_VIDEODRIVER", "absent")
    with pytest.raises(dqn.BadInput, match="no display"):
        dqn.play(directory, window=True, env=Lamp)


def test_bars_follow_the_values_and_mark_the_action_taken():
    screen = np.zeros((50, 50, 3), np.uint8)
    moment = Moment(0, 0, np.array([-3.0, -1, -2]), action=2)
    frame = np.asarray(painter.Painter("abc", screen, 200).paint(screen, moment))
    plain, chosen = ((frame == c).all(2).sum(1) for c in (painter.BAR, painter.CHOSEN))
    least, most = dict.fromkeys(plain[plain > 0])
    assert chosen.max() == pytest.approx((least + most) / 2, abs=1)
    assert least < most and chosen.argmax() > plain.argmax()


@pytest.mark.parametrize("protocol", ["sticky", "classic"])
def test_the_colour_twin_plays_the_agents_game(build, protocol):
    policy = build(f"env=Breakout atari.protocol={protocol} num_envs=1 agent.batch_size=1").policy
    with open_stage(policy, UserCode(), np.random.SeedSequence(1)) as stage:
        for action in np.random.default_rng(0).integers(4, size=100):
            stage.follow(action)
            stage.envs.send(np.array([action]))
            stage.envs.recv()
            # The paddle is all that is in these rows, and sticky actions decide where it is.
            seen, shown = stage.envs.observation[0, -1, 76, 5:79], stage.screen()[191, 10:150, 0]
            centres = [(row > 60).nonzero()[0].mean() / len(row) for row in (seen, shown)]
            assert centres[0] == pytest.approx(centres[1], abs=0.04)
        assert stage.action_names == ["NOOP", "FIRE", "RIGHT", "LEFT"]


def test_a_clip_is_bounded_and_leaves_the_global_generators_alone():
    directory = train(Lamp)
    random.seed(1), np.random.seed(1)  # noqa: NPY002
    (clip,) = clips(directory, Lamp, frames=2)
    assert clip.tag == "eval/clip"
    assert colours(io.BytesIO(clip.image.encoded_image_string)) == list(Lamp.COLOURS[:2])
    assert random.random() == random.Random(1).random()
    assert np.random.random() == np.random.RandomState(1).random()  # noqa: NPY002


def test_no_clip_and_no_word_where_nothing_renders(capfd):
    assert clips(train(Dark), Dark, frames=2) == []
    assert capfd.readouterr() == ("", "")
