import json

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Sequence, Text, Tuple
from switches import TINY
from toys import Noise

import dqn
from dqn.envs.observations import Encoder, Options
from dqn.envs.spaces import Interface


def encoder(space):
    return Encoder(Interface(space, Discrete(3)), Options())


def pixels(*shape):
    return Box(0, 255, shape, np.uint8)


SPACES = [
    (Box(-1, 1, (5,), np.float64), "vector", (5,)),
    (Box(-1, 1, ()), "vector", (1,)),
    (Box(-1, 1, (4, 3)), "vector", (12,)),
    (pixels(128), "vector", (128,)),
    (Discrete(7, start=-3), "state", (1,)),
    (MultiDiscrete([2, 3]), "vector", (5,)),
    (MultiBinary(4), "vector", (4,)),
    (Tuple([Discrete(3), Box(0, 1, (2,))]), "vector", (5,)),
    (Dict([("z", Discrete(2)), ("a", Dict(b=Box(0, 9, (2,), np.int64)))]), "vector", (4,)),
    (pixels(40, 50, 3), "image", (3, 40, 50)),
    (pixels(3, 40, 50), "image", (3, 40, 50)),
    (pixels(40, 50), "image", (1, 40, 50)),
    (pixels(4, 20, 20, 3), "image", (12, 20, 20)),
    (pixels(200, 330, 3), "image", (3, 67, 110)),
    (Box(0, 1, (10, 10, 4), bool), "image", (4, 10, 10)),
    (Box(0, 1, (1, 3, 3)), "image", (1, 3, 3)),
    (Dict(view=pixels(32, 32, 3), speed=Box(0, 1, (1,))), "image", (3, 32, 32)),
    (Tuple([Discrete(2), Dict(view=pixels(32, 32), map=pixels(9, 9))]), "image", (1, 32, 32)),
]


@pytest.mark.parametrize(("space", "kind", "shape"), SPACES, ids=str)
def test_each_space_trains_and_its_policy_acts(space, kind, shape):
    layout, encode = encoder(space).layout, encoder(space).encode
    assert (layout.main.kind, layout.main.shape) == (kind, shape)
    data = json.loads(json.dumps(Interface(space, Discrete(3)).as_data()))
    stored = Encoder(Interface.from_data(data), Options())
    sample = space.sample()
    assert stored.layout == layout
    np.testing.assert_equal(stored.encode(sample), encode(sample))

    actions = Discrete(3, start=5)
    run = dqn.train(env=lambda: Noise(space, actions), steps=24, overrides=TINY.split())
    policy = dqn.load(run.directory)
    q = policy.q_values([sample, space.sample()])
    assert run.summary["updates"] == 2 and q.shape == (2, 3)
    assert policy.act(sample) == 5 + q[0].argmax()


def test_either_channel_order_gives_the_same_image():
    image = pixels(9, 11, 3).sample()
    last = encoder(pixels(9, 11, 3)).encode(image)
    first = encoder(pixels(3, 9, 11)).encode(image.transpose(2, 0, 1))
    assert np.array_equal(last, first) and last[2, 4, 5] == image[4, 5, 2]


@pytest.mark.parametrize(
    ("space", "said"),
    [
        (Tuple([Discrete(2), Dict(a=Sequence(Discrete(2)))]), r"1.a is a Sequence.*keys=\[0\]"),
        (Text(5), "is a Text"),
    ],
)
def test_unusable_observations_are_refused(tmp_path, space, said):
    with pytest.raises(dqn.BadInput, match=said):
        dqn.train(env=lambda: Noise(space))
    assert not list(tmp_path.iterdir())
