"""Driving what `dqn.build` gives."""

import torch


def until_updates(training, count):
    for _ in training:
        if training.updates >= count:
            break
    return training


def until_step(training, step):
    for event in training:
        if event.step >= step:
            break
    return training


def assert_same_state(one, other):
    tensors = other.agent.tensors()
    for name, tensor in one.agent.tensors().items():
        assert tensor.equal(tensors[name]), name


def weights(training):
    return torch.cat([p.detach().flatten() for p in training.agent.learner.online.parameters()])
