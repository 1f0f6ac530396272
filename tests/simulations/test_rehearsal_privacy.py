"""A blind rehearsal gives away neither the real effect nor a cell of the table."""

import numpy as np
import pandas as pd
import pytest

import tmlekit_simulations as sim
from tables import glms

pytestmark = pytest.mark.filterwarnings("ignore::tmlekit.TmlekitWarning")


def rehearsed(real, **options):
    """Whatever the real effect, the outcome's overall mean is 20."""
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2, 200))
    a = np.arange(200) % 2
    y = x + noise + real * a
    data = pd.DataFrame({"x": x, "z": np.where(np.arange(200) == 7, 8675309, x[::-1]), "a": a, "y": 20 + y - y.mean()})
    roles = {"outcome": "y", "treatment": "a", "covariates": ["x", "z"], "estimands": ["ate", "rr"], "checks": True}
    return sim.rehearse(glms(), data, **roles, generators=["kernel"], replicates=2, n_jobs=1, progress=False, **options)


@pytest.mark.parametrize("real", [-8, 8])
def test_the_truths_of_a_blind_rehearsal_do_not_depend_on_the_real_effect(real):
    truths = rehearsed(real, effect=2).performance().set_index("estimand")["truth"]
    control = truths["ate"] / (truths["rr"] - 1)
    assert control == pytest.approx(19, abs=0.05)  # the real one is 24 or 16


def test_nothing_shown_or_stored_holds_a_cell(tmp_path):
    rehearsal = rehearsed(8, blind=True, store=tmp_path / "store")
    rehearsal.report(tmp_path / "report.html")
    texts = [str(rehearsal), rehearsal.replicates.to_csv(), rehearsal.problems().to_csv()]
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    texts += [pd.read_parquet(p).to_csv() if p.suffix == ".parquet" else p.read_text(encoding="utf-8") for p in files]
    assert len(files) > 1 and not any("8675309" in text for text in texts)
