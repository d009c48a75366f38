"""Hypothesis strategies for pools that are hard on floating-point arithmetic."""

import numpy as np
from hypothesis import strategies as st
from scipy import sparse

KINDS = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "heavy tails": lambda rng, shape: rng.standard_cauchy(shape),
    "ties": lambda rng, shape: rng.integers(-1, 2, shape).astype(float),
    "near repeats": lambda rng, shape: rng.integers(2, size=shape) + 1e-5 * rng.normal(size=shape),
    "mostly zeros": lambda rng, shape: rng.normal(size=shape) * (rng.random(shape) < 0.3),
}


@st.composite
def pools(draw, least=2, most=150, widths=(1, 2, 7, 40), kinds=tuple(KINDS)):
    rng = np.random.default_rng(draw(st.integers(0, 2**16)))
    shape = draw(st.integers(least, most)), draw(st.sampled_from(widths))
    X = KINDS[draw(st.sampled_from(kinds))](rng, shape)
    form = draw(st.sampled_from([np.float32, np.float64, sparse.csr_array]))
    offset = 0 if form is sparse.csr_array else draw(st.sampled_from([0, 1e4]))
    return form((X + offset) * draw(st.sampled_from([1, 1e-6, 1e6, 1e-25, 1e25])))
