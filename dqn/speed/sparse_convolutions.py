"""Convolutions on a CPU, computed only where a batch's images differ from their background.

Most of a game's screen is the same in every image, and a convolution is linear:

    conv(image) = conv(background) + W ∗ (image − background)

The difference is cut into blocks of one stride. A kernel of n strides lays each block into n×n
outputs, so the changed blocks need one matrix product, and the others nothing. The same holds for
the next layer, until too much has changed. Values and gradients are those of the plain layers, up
to rounding.
"""

from functools import cache
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from dqn.agent.network import QNetwork
from dqn.batch import Observation
from dqn.networks.layers import Conv, FlattenPixels
from dqn.speed.shortcut import Shortcut, agree

FEWEST_IMAGES = 8
MOST_CHANGED = 0.4  # share of a layer's blocks; above it the plain layer is faster
WORD = 4  # pixels that are compared as one int32


def applies(network: QNetwork) -> bool:
    """To exactly the layers of the Nature and 2013 networks, on bytes that divide into blocks."""
    image, layers = network.layout.main, list(network.torso.children())
    kinds = [Conv, nn.ReLU] * (len(layers) // 2) + [FlattenPixels]
    if type(network.torso) is not nn.Sequential or list(map(type, layers)) != kinds:
        return False
    convs = [layer for layer in layers if isinstance(layer, Conv)]
    return (
        not network.uses_bfloat16
        and image.dtype == "uint8"
        and not any(side % WORD for side in image.shape[1:])
        and [conv.stride for conv in convs[:1]] == [(WORD, WORD)]
        and all(c.padding == (0, 0) and c.kernel_size[0] % c.stride[0] == 0 for c in convs)
    )


class SparseConvolutions(Shortcut):
    """Wraps a network's `features`."""

    def __init__(self, network: QNetwork) -> None:
        super().__init__("sparse convolutions")
        self._network, self._plain = network, network.features

    def __call__(self, observation: Observation, deterministic: bool = False) -> Tensor:
        images = self._network.without_mask(observation)
        fits = len(images) >= FEWEST_IMAGES and images.dtype == torch.uint8 and not deterministic
        if fits and self.active and not self.checked:
            self.checked, training = True, self._network.training
            for mode in (not training, training):  # an edit may act in only one of them
                self._network.set_mode(mode)
                if self.active:
                    self._check(images[0])
        if fits and self.active:
            found = features(self._network, images)
            if found is not None:
                return found
        return self._plain(observation, deterministic)

    @torch.enable_grad()
    def _check(self, image: Tensor) -> None:
        """On copies of `image` that differ in so few pixels that every layer takes this path."""
        images = image.repeat(FEWEST_IMAGES, 1, 1, 1)
        for index in (1, 2):
            images[index, :, index :: image.shape[1] // 2, index] ^= 0x80
        trained = [p for p in self._network.torso.parameters() if p.requires_grad]

        def with_gradients(found: Tensor | None) -> list[Tensor]:
            if found is None or not trained:
                return [] if found is None else [found]
            return [
                found,
                *torch.autograd.grad(found.square().sum(), trained, materialize_grads=True),
            ]

        with torch.random.fork_rng(devices=[]):
            plain = with_gradients(self._plain(images))
        sparse = with_gradients(features(self._network, images))
        # Rounding can put a ReLU's input on the other side of 0, which shows in the gradients.
        if not all(map(agree, sparse, plain, [1e-4] + [1e-2] * len(trained))):
            self.step_aside()


def features(network: QNetwork, images: Tensor) -> Tensor | None:
    """`network.features(images)`, or None where too much differs for this to be faster."""
    torso, inputs, images = network.torso, network.inputs, images.contiguous()
    background, changed = _find_changes(images)
    if _is_too_much(changed):
        return None

    convs = [layer for layer in torso.children() if isinstance(layer, Conv)]
    first, done = convs[0], 1
    base = first(inputs(background))
    blocks = _differences(images[..., None], background, changed, WORD)
    weight = (first.weight * (first.scale * inputs.slope))[:, :, None]
    outputs = _lay(blocks, changed, weight, WORD, base)
    for before, conv in pairwise(convs):
        stride = conv.stride[0]
        # A block here is `stride` outputs of the layer before, each reached by n of its blocks.
        window = before.kernel_size[0] // before.stride[0] + stride - 1
        changed = F.max_pool2d(torch.from_numpy(changed).float(), window, stride).numpy() > 0
        if _is_too_much(changed) or any(side % stride for side in outputs.shape[1:3]):
            break
        background = base.relu()
        base = conv(background)
        blocks = _differences(outputs[:, None], background.permute(0, 2, 3, 1), changed, stride)
        outputs = _lay(blocks, changed, conv.weight[:, None], stride, base)
        done += 1
    outputs = outputs.permute(0, 3, 1, 2)
    for layer in list(torso.children())[2 * done :]:
        outputs = layer(outputs)
    return outputs


def _is_too_much(changed: np.ndarray) -> bool:
    return bool(np.count_nonzero(changed) > MOST_CHANGED * changed.size)


def _find_changes(images: Tensor) -> tuple[Tensor, np.ndarray]:
    """What two of three images agree on, and a mask of the blocks that differ from it."""
    words = images.numpy().view(np.int32)
    batch, _, _, across = words.shape
    first, middle, last = words[0], words[batch // 2], words[-1]
    background = np.where(first == middle, first, last)
    changed = (words != background).any(1).reshape(batch, -1, WORD, across).any(2)
    return torch.from_numpy(background.view(np.uint8)[None]), changed


def _differences(images: Tensor, background: Tensor, changed: np.ndarray, stride: int) -> Tensor:
    """The changed blocks of `images − background`, as `[blocks, numbers]`.

    Images are `[batch, planes, height, width, depth]`: their channels lie first or last.
    """
    _, planes, height, width, depth = images.shape
    image, block = np.divmod(np.flatnonzero(changed), changed[0].size)
    table = _rows_of_blocks(planes, height // stride, width // stride, stride)

    def take(source: Tensor, rows: np.ndarray) -> Tensor:
        taken = source.reshape(-1, stride * depth).index_select(0, torch.from_numpy(rows.ravel()))
        return taken.view(len(block), planes * stride * stride * depth).float()

    rows = table.take(block, 0)
    return take(images, rows + image[:, None] * table.size) - take(background, rows)


def _lay(blocks: Tensor, changed: np.ndarray, weight: Tensor, stride: int, base: Tensor) -> Tensor:
    """ReLU(base + weight ∗ blocks), as `[batch, height, width, channels]`.

    The weight is `[channels, planes, depth, kernel, kernel]`.
    """
    (_, channels, height, width), n = base.shape, weight.shape[-1] // stride
    pieces = weight.reshape(*weight.shape[:3], n, stride, n, stride).permute(3, 5, 0, 1, 4, 6, 2)
    products = F.linear(blocks, pieces.reshape(n * n * channels, -1)).view(-1, channels)
    image, block = np.divmod(np.flatnonzero(changed), changed[0].size)
    reached, inside = (table.take(block, 0) for table in _outputs_reached(height, width, n))
    rows = torch.from_numpy((reached + image[:, None] * height * width).ravel())
    outputs = base.permute(0, 2, 3, 1).reshape(-1, channels).repeat(len(changed), 1)
    outputs.index_add_(0, rows, products * torch.from_numpy(inside.reshape(-1, 1)))
    return outputs.relu_().view(-1, height, width, channels)


@cache
def _rows_of_blocks(planes: int, down: int, across: int, stride: int) -> np.ndarray:
    """For each block, its rows among an image's rows of one stride."""
    rows = np.arange(planes * down * stride * across).reshape(planes, down, stride, across)
    return rows.transpose(1, 3, 0, 2).reshape(down * across, -1)


@cache
def _outputs_reached(height: int, width: int, n: int) -> tuple[np.ndarray, np.ndarray]:
    """For each block, the output that each piece of the kernel lays it into; 1 if that exists."""
    y, x, down, across = np.indices((height + n - 1, width + n - 1, n, n)).reshape(4, -1, n * n)
    y, x = y - down, x - across
    inside = (y >= 0) & (y < height) & (x >= 0) & (x < width)
    return (y * width + x) * inside, inside.astype(np.float32)
