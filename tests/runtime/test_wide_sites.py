"""An MLP can have 50,000 neurons, and a matrix of that size squared would take 10 GB."""

import numpy as np
import pytest
import toys
from tensor_shapes import Shapes
from toys import cue_rows, in_memory, random_model

import pytest_ei as ei
from pytest_ei.runtime.setup import Setup


@pytest.mark.slow
def test_nothing_among_the_neurons_is_width_by_width():
    site, width = "blocks.1.mlp.hook_post", 333
    model = in_memory(random_model("llama", intermediate_size=width))
    targets = [
        ei.Direction(site, direction=ei.Fit(fit="mean_difference")),
        ei.Coordinates(site, coordinates=[3, 7]),
        ei.Neurons("L1N3"),
        ei.Layer(site),
    ]
    claims = [
        ei.Claim("c", model=model, target=each, data=cue_rows(), discovery=cue_rows(32, 40))
        for each in targets
    ]
    with Shapes() as made:
        fitted, *parts = (Setup.of(toys.study_of(each)).parts[0] for each in claims)
        assert [each.overlaps(parts[1]) for each in (fitted, *parts)] == [False, True, True, True]
    assert (width, width) not in made.seen
    np.testing.assert_array_equal(parts[0].vectors.cpu(), np.eye(width)[[3, 7]])
