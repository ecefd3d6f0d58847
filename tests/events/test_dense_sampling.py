"""Each step's snippet is centred on the step, at any rate and however late in the recording."""

import numpy as np
import pytest

from twostream.sampling.config import FlowInput, FrameInput
from twostream.sampling.dense import Dense
from twostream.sampling.timing import Timing

DENSE, STORED_STEP = Dense(step=0.32, fps=25, scale=None), 4
FRAME, FIELD = FrameInput(), FlowInput(length=1, stride=8)
CLOCKS = {
    "15": np.arange(15 * 3700) / 15,
    "29.97": np.arange(30 * 3700) * 1001 / 30000,
    "60": np.arange(60 * 3700) / 60,
    "variable": np.append(0, np.random.default_rng(0).uniform(0.01, 0.06, 110_000).cumsum()),
}


@pytest.mark.parametrize("first_step", [0, 11_300])
@pytest.mark.parametrize("clock", CLOCKS)
def test_a_step_shows_its_own_time(clock, first_step):
    seconds, steps = CLOCKS[clock], range(first_step, first_step + 50)

    timing, views = DENSE.views(Timing.of(seconds, DENSE.fps, STORED_STEP), steps, [FRAME, FIELD])

    for step, view in zip(steps, views, strict=True):
        middle = (step + 0.5) * DENSE.step
        (frame,), (motion,) = timing.frames(FRAME, view.moment), timing.motions(FIELD, view.moment)
        assert abs(seconds[frame] - middle) == pytest.approx(abs(seconds - middle).min())
        begins, ends = seconds[motion.rows[0]], seconds[motion.rows[-1] + STORED_STEP]
        assert begins <= middle + 1e-9 and middle - 1e-9 <= ends
        assert abs((begins + ends) / 2 - middle) < DENSE.step / 2
        assert motion.duration == pytest.approx((ends - begins) * DENSE.fps)
