"""The tuned networks and optimisers against plain PyTorch."""

import copy

import pytest
import torch
from torch import nn
from torch.testing import assert_close
from training import until_updates

from dqn.agent.diagnostics import diagnose
from dqn.agent.network import QNetwork
from dqn.agent.optimizers import Muon, RMSProp, norm, orthogonalize
from dqn.agent.support import move_support
from dqn.batch import Batch
from dqn.layout import Layout, Part
from dqn.networks.inputs import Inputs
from dqn.networks.layers import Dense, NoisyDense, SpectralConv

ATARI = Layout.single(Part("image", (4, 84, 84), "uint8", stack=4, scale=1 / 255), 6)
VECTOR = Layout.single(Part("vector", (3,), "float32"), 2)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def frames(count):
    return torch.randint(256, (count, 4, 84, 84), dtype=torch.uint8)


def plain_twin(network):
    twin = nn.Sequential(
        *(nn.Conv2d(4, 32, 8, 4), nn.ReLU(), nn.Conv2d(32, 64, 4, 2), nn.ReLU()),
        *(nn.Conv2d(64, 64, 3), nn.ReLU(), nn.Flatten()),
        *(nn.Linear(3136, 512), nn.ReLU(), nn.Linear(512, 6)),
    )
    for plain, tuned in zip(twin.parameters(), network.parameters(), strict=True):
        if tuned.shape == (512, 3136):  # ours is flattened with the channels last
            tuned = tuned.view(512, 7, 7, 64).permute(0, 3, 1, 2).flatten(1)
        plain.detach().copy_(tuned.detach())
    return twin


def test_three_updates_equal_textbook_dqn(build):
    learner = build("num_envs=1 agent.batch_size=4 precision=float32").agent.learner
    online = plain_twin(learner.online)
    target = copy.deepcopy(online)
    optimizer = torch.optim.Adam(online.parameters(), 6.25e-5, eps=1.5e-4)
    for _ in range(3):
        s, a, r, s2 = frames(4), torch.randint(6, (4,)), torch.randn(4), frames(4)
        discount = torch.tensor([0.99, 0.99, 0, 0.99])
        result = learner.update(Batch(s, a, r, discount, s2, a, torch.ones(4)))
        wanted = r + discount * target(s2 / 255).amax(1).detach()
        q = online(s / 255)[range(4), a]
        optimizer.zero_grad()
        nn.functional.mse_loss(q, wanted).backward()
        optimizer.step()
        assert_close((result.q, result.target), (q, wanted), atol=1e-5, rtol=0)
    for ours, theirs in zip(
        plain_twin(learner.online).parameters(), online.parameters(), strict=True
    ):
        assert_close(ours, theirs, atol=3e-6, rtol=0)


@pytest.mark.parametrize(
    ("name", "features", "hidden"),
    [("nature", 3136, 512), ("dqn2013", 2592, 256), ("efficient", 576, 256), ("impala", 1152, 512)],
)
def test_networks_have_their_published_sizes(configure, name, features, hidden):
    network = QNetwork(configure(f"agent.network={name}").agent, ATARI)
    assert network.hidden.weight.shape == (hidden, features)
    assert not network.hidden.bias.any()
    assert network.hidden.weight.max().item() == pytest.approx(
        (6 / (features + hidden)) ** 0.5, 0.01
    )


def test_impalas_last_pooling_is_the_adaptive_one(configure):
    pool = QNetwork(configure("agent.network=impala").agent, ATARI).torso[-2]
    features = torch.randn(1, 2, 11, 11)
    assert pool(features).equal(nn.AdaptiveMaxPool2d(6)(features))


def test_bfloat16_covers_the_body_alone(configure):
    network, seen = QNetwork(configure().agent, ATARI, bfloat16=True), []
    for layer in (network.torso, network.hidden, network.output):
        layer.register_forward_hook(lambda _, inputs, output: seen.append(output.dtype))
    observation = frames(1)
    q = network(observation).q
    assert seen == [torch.bfloat16, torch.bfloat16, torch.float32]
    assert {parameter.dtype for parameter in network.parameters()} == {torch.float32}
    assert_close(q, network.q_values(observation), atol=0.02, rtol=0)
    assert seen[3:] == [torch.float32] * 3


def test_dueling_adds_centred_advantages_to_the_value(configure):
    network = QNetwork(configure("agent.dueling=true").agent, VECTOR)
    network.output.bias.detach().copy_(torch.tensor([1.0, 5.0]))
    network.value.bias.detach().fill_(10)
    assert network.q_values(torch.zeros(1, 3)).tolist() == [[8, 12]]


def test_noisy_layer_equals_the_papers_weights():
    layer, inputs = NoisyDense(4, 3, sigma=0.5), torch.randn(5, 4)
    torch.manual_seed(1)
    draw = torch.randn(7)
    e_in, e_out = (draw.sign() * draw.abs().sqrt()).split([4, 3])
    weight, bias = layer.weight + 0.25 * torch.outer(e_out, e_in), layer.bias + 0.25 * e_out
    torch.manual_seed(1)
    assert_close(layer(inputs, noise=True), inputs @ weight.T + bias)


@pytest.mark.parametrize("switch", ["agent.noisy=true", "agent.head=iqn"])
def test_the_policy_is_deterministic_and_training_is_not(configure, switch):
    network, observation = QNetwork(configure(switch).agent, VECTOR), torch.ones(2, 3)
    assert network.q_values(observation).equal(network.q_values(observation))
    assert not network(observation).q.equal(network(observation).q)


def test_spectral_norm_divides_by_the_largest_singular_value():
    layer, inputs = SpectralConv(4), torch.randn(1, 4, 5, 5)
    layer.weight.detach().add_(torch.randn_like(layer.weight))
    for _ in range(300):
        found = layer(inputs)
    weight = layer.weight / torch.linalg.matrix_norm(layer.weight.flatten(1), 2)
    assert_close(found, nn.functional.conv2d(inputs, weight, padding=1), atol=1e-3, rtol=0)


@pytest.mark.parametrize("more", ["", "agent.dueling=true agent.noisy=true agent.head=qr"])
def test_normalising_targets_tracks_them_and_preserves_q(configure, more):
    network = QNetwork(configure(f"agent.normalize_targets=true {more}").agent, VECTOR)
    observation = torch.randn(4, 3)
    before = network.q_values(observation)
    for targets in ([10.0, 30.0], [50.0, 70.0]):
        network.normalizer.observe(torch.tensor(targets), network.output_layers())
    assert_close(network.q_values(observation), before, atol=1e-4, rtol=0)
    assert (network.normalizer.mean, network.normalizer.variance) == (40, 500)


def test_rmsprop_equals_the_nature_papers_on_a_summed_loss(configure):
    settings, weight = configure("agent=nature").agent, torch.zeros(1, requires_grad=True)
    with torch.no_grad():
        RMSProp({"w": weight}, settings).step([torch.tensor([2 / 32])])
    assert weight.item() == pytest.approx(-2.5e-4 * 2 / (0.05 * 4 - 0.1**2 + 0.01) ** 0.5)


@pytest.mark.parametrize("shape", [(4, 20), (20, 4)])
def test_orthogonalizing_keeps_the_directions_and_evens_their_sizes(shape):
    u, _, vh = torch.linalg.svd(torch.randn(shape), full_matrices=False)
    sizes = u.T @ orthogonalize(u * torch.tensor([300.0, 50, 10, 2]) @ vh) @ vh.T
    assert_close(sizes, sizes.diag().diag(), atol=1e-4, rtol=0)
    assert ((sizes.diag() > 0.65) & (sizes.diag() < 1.25)).all()
    assert not orthogonalize(torch.zeros(shape)).any()


@torch.no_grad()
def test_muon_equals_pytorchs_on_kernels_and_adamw_on_the_rest(configure):
    kernel = torch.zeros(8, 4, 3, 3).to(memory_format=torch.channels_last)
    dense, plain = torch.zeros(5, 8), [torch.zeros(8, 36), torch.zeros(5, 8)]
    settings = configure("agent.lr=0.01 agent.optimizer_eps=1e-5 agent.weight_decay=10").agent
    ours = Muon({"kernel": kernel.requires_grad_(), "dense": dense.requires_grad_()}, settings)
    theirs = [  # PyTorch's steps have a root mean square of 0.2 rates
        torch.optim.Muon(plain[:1], 0.02, weight_decay=5, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(plain[1:], 0.01, eps=1e-5, weight_decay=10),
    ]
    for divisor in torch.tensor([1.0, 8.0, 2.0, 1.0]):
        gradients = [torch.randn_like(kernel), torch.randn_like(dense)]
        for weight, gradient, optimizer in zip(plain, gradients, theirs, strict=True):
            weight.grad = gradient.flatten(1) / divisor
            optimizer.step()
        ours.step(gradients, divisor)
    assert (kernel.flatten(1) - plain[0]).norm() < 0.03 * plain[0].norm()  # theirs is in bfloat16
    assert_close(dense, plain[1])


@pytest.mark.parametrize(("optimizer", "share"), [("adam", 0.1), ("rmsprop", 0.05)])
@pytest.mark.parametrize("largest", [1e-3, 1e3])
def test_gradient_clipping(build, optimizer, share, largest):
    overrides = f"agent.optimizer={optimizer} agent.grad_clip={largest} agent.learning_starts=32"
    agent = until_updates(build(f"agent=dqn env=CartPole-v1 {overrides}"), 1).agent
    unclipped = agent.metrics()["diagnostics/grad_norm"]
    assert 1e-3 < unclipped < 1e3
    # After one update, the running mean is a known share of the gradient that was used.
    state = agent.learner.optimizer.tensors()
    means = [tensor for name, tensor in state.items() if name.endswith(".mean")]
    assert norm(means) == pytest.approx(share * min(unclipped, largest), rel=1e-4)


def test_the_norm_covers_large_gradients_too():
    assert norm([torch.full((512, 512), 3 / 512), torch.tensor([4.0])]) == pytest.approx(5)


def test_diagnostics(configure):
    switches = "agent.head=c51 agent.atoms=3 agent.hidden=4"  # the atoms are −10, 0 and 10
    network = QNetwork(configure(switches).agent, VECTOR)
    network.torso[1].bias.detach().copy_(torch.tensor([1.0, 1, 1, -1]))
    network.hidden.weight.detach().zero_()
    network.hidden.bias.detach().copy_(torch.tensor([1.0, 1, 0.001, 0]))
    network.output.weight.detach().zero_()
    network.output.bias.detach().copy_(torch.tensor([0.1, 0.5, 0.4, 0.2, 0.6, 0.2]).log())
    found = {tag.split("/")[1]: x for tag, x in diagnose(network, torch.zeros(2, 3)).items()}
    expected = {"fixed_states_q": 3, "action_gap": 3, "dormant_units": 3 / 8, "edge_mass": 0.5}
    assert found == pytest.approx(expected)


@pytest.mark.parametrize(
    ("overrides", "layout", "shapes"),
    [
        ("agent.hidden=5", VECTOR, [(5, 3), (5, 5), (2, 5)]),
        ("agent.hidden=[5]", VECTOR, [(5, 3), (2, 5)]),
        ("agent.hidden=[7,6,5]", VECTOR, [(7, 3), (6, 7), (5, 6), (2, 5)]),
        ("agent.hidden=[7,5]", ATARI, [(7, 3136), (5, 7), (6, 5)]),
    ],
)
def test_hidden_lists_the_dense_layers(configure, overrides, layout, shapes):
    network = QNetwork(configure(overrides).agent, layout)
    assert [p.shape for p in network.parameters() if p.ndim == 2] == shapes
    blank = torch.from_numpy(layout.zeros(1))
    assert network.q_values(blank).shape == (1, layout.actions)


@pytest.mark.parametrize("more", ["", "agent.dueling=true agent.noisy=true"])
def test_a_wider_support_keeps_the_predictions(configure, more):
    network = QNetwork(configure(f"agent.head=c51 {more}").agent, VECTOR)
    means = torch.tensor([[-4.0], [6.0]])
    network.output.bias.detach().copy_(-((network.head.support - means) ** 2).flatten() / 4)
    if more:  # the advantages lose their mean, which the value gives back
        network.value.bias.detach().copy_(network.output.bias.view(2, -1).mean(0))
    observation = torch.randn(4, 3)
    before = network.q_values(observation)
    move_support(network, 25)
    assert network.head.support[[0, -1]].tolist() == [-25, 25]
    assert_close(network.q_values(observation), before, atol=0.2, rtol=0)


@pytest.mark.parametrize("raw_pixels", [False, True])
def test_standardised_inputs_lose_the_background_and_get_a_fixed_spread(raw_pixels):
    part = Part("image", (1, 1, 2), "uint8", scale=1 / 255)
    images = torch.tensor([[90, 0], [90, 30], [90, 60]], dtype=torch.uint8).view(3, 1, 1, 2)
    inputs = Inputs(part, raw_pixels, standardize=True)
    inputs.fit(images)
    seen = inputs(images).flatten() * (part.scale if raw_pixels else 1)
    unit = 0.25 * 30 / (1800 / 5) ** 0.5
    assert seen.tolist() == pytest.approx([0, -unit, 0, 0, 0, unit], abs=1e-5)
    inputs.fit(images[[0, 0]])
    assert inputs.gain == 25


def test_a_large_layer_is_the_same_product():
    layer, features = Dense(1024, 256), torch.randn(3, 1024)
    torch.nn.init.normal_(layer.bias)
    assert torch.allclose(layer(features), features @ layer.weight.T + layer.bias, atol=1e-4)
