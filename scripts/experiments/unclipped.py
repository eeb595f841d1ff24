"""MaXplore as its report ran it: plain gradient ascent on pixels from 0 to 1, never clipped."""

import numpy as np

import deepxplore as dx

_K, _LAMBDA1 = 6, 1.5


def _ascent(model: dx.Model, inputs: dx.Array, neurons: dx.Array, weights: dx.Array) -> dx.Array:
    """The gradient in those units, as a move in levels."""
    term = np.ones(neurons.shape), np.full(neurons.shape, np.inf)
    objective = dx.Objective(weights, "identity", neurons, *term, "position")
    return 255**2 * model.gradients.of(inputs, objective).gradient


def _searches(
    model: dx.Model, method: dx.TopkMaXplore | dx.OneMaXplore, seeds: dx.Array
) -> tuple[dx.Array, dx.Array]:
    groups, values = (
        [own for _, own in method.groups(model)],
        model.neurons.measure(seeds, "position")[1],
    )
    neurons = [
        group[np.argsort(-own[group], kind="stable")[:_K]] for own in values for group in groups
    ]
    return np.repeat(seeds, len(groups), axis=0), np.array(neurons)


def raised(
    model: dx.Model, method: dx.TopkMaXplore | dx.OneMaXplore, seeds: dx.Array, maxima: dx.Array
) -> tuple[dx.Array, dx.Array]:
    """Seeds and inputs. The report keeps all of Topk's, but of One's those past their maximum."""
    starts, neurons = _searches(model, method, seeds)
    inputs = starts.copy()
    for _ in range(method.iterations):
        inputs += 0.05 * _ascent(model, inputs, neurons, np.zeros((len(inputs), model.width)))
    before, after = (
        np.take_along_axis(model.neurons.measure(own, "position")[1], neurons, 1)
        for own in (starts, inputs)
    )
    kept = (after > np.maximum(maxima[neurons], before)).any(axis=1) | (neurons.shape[1] > 1)
    return starts[kept], inputs[kept]


def split(models: list[dx.Model], seeds: dx.Array) -> tuple[dx.Array, dx.Array]:
    """Multi-Topk's seeds and inputs, for the searches that end in a disagreement."""

    def disagree(inputs: dx.Array) -> dx.Array:
        return np.ptp([own.scores(inputs).argmax(axis=1) for own in models], axis=0) > 0

    method = dx.MultiTopkMaXplore()
    starts, neurons = _searches(models[0], method, seeds[~disagree(seeds)])
    weights = np.eye(models[0].width)[models[0].scores(starts).argmax(axis=1)]
    inputs, going = starts.copy(), np.ones(len(starts), bool)
    for _ in range(method.iterations):
        own, objective = inputs[going], dx.Objective(255**2 * weights[going])
        move = _ascent(models[0], own, neurons[going], -_LAMBDA1 * weights[going])
        inputs[going] += 0.15 * sum(
            (m.gradients.of(own, objective).gradient for m in models[1:]), move
        )
        going[going] = ~disagree(inputs[going])
    return starts[~going], inputs[~going]
