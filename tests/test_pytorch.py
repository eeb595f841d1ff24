"""The layout in which a PyTorch module gets its images."""

import numpy as np
import pytest
import torch

import deepxplore as dx
from helpers import ramps


def red_judge(level):
    """Answers 1 if the mean of the red channel is above `level`."""
    convolution = torch.nn.Conv2d(3, 2, 1)
    convolution.weight.data = torch.tensor([[0.0, 0, 0], [1, 0, 0]])[..., None, None]
    convolution.bias.data = torch.tensor([level, 0.0])
    return torch.nn.Sequential(convolution, torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten())


def test_a_convolution_gets_its_channels_first():
    seeds = ramps().repeat(3, axis=-1)
    seeds[..., 1:] //= 2
    models = [red_judge(level).eval() for level in (125.5, 175)]
    run = dx.explore(models, seeds, preprocess="none", output="logits")
    reds = run.inputs()[..., 0].mean(axis=(1, 2))
    assert len(reds) == 4 and ((reds > 125.5) & (reds < 175)).all()
    assert dx.replay(run, models).ok


@pytest.mark.parametrize(("channels", "ambiguous"), [(1, False), (3, True)])
def test_a_module_that_takes_any_layout(channels, ambiguous):
    images = np.random.default_rng(0).random((2, 8, 8, channels), np.float32)
    model = dx.load_model(torch.nn.Flatten().eval(), output="regression")
    if ambiguous:
        with pytest.raises(dx.InputError, match="channels first or last"):
            model.scores(images)
        model = dx.load_model(model, layout="last")
    np.testing.assert_array_equal(model.scores(images), images.reshape(2, -1))


def test_training_mode_and_unfitting_images_are_refused():
    with pytest.raises(dx.InputError, match="eval"):
        dx.load_model(red_judge(1.0))
    with pytest.raises(dx.InputError, match="3 channels, but got 1"):
        dx.load_model(red_judge(1.0).eval()).scores(ramps())
