"""Anybody can add a check of the table."""

import numpy as np
import pytest

import tmlekit as tk
from tables import ROLES, confounded, glms


class Negative:
    """Warns of negative covariates."""

    def check(self, task):
        for column in task.covariates:
            if column.values.min() < -100:
                cell = tk.Private(task.cell(column.name, int(np.argmin(column.values))), "a negative value")
                yield tk.Finding.of("negative", f"Column {column.name!r} holds ", cell, ".")


@pytest.fixture
def install():
    def register(check):
        class Plugin:
            @tk.hookimpl
            def tmlekit_checks(self):
                return {"mine": check}

        tk.register(Plugin, "mine")

    yield register
    tk.unregister("mine")


def test_an_installed_check_warns_in_every_fit(install):
    install(Negative)
    data = confounded(100).assign(w=lambda d: d.w.mask(d.index == 3, -777))
    with pytest.warns(tk.TmlekitWarning) as caught:
        result = glms().fit(data, **ROLES)
    assert "Column 'w' holds -777." in [str(each.message) for each in caught]
    assert tk.Finding("negative", "Column 'w' holds a negative value.", "Column 'w' holds -777.") in result.findings
    tk.testing.check("check", "mine")


@pytest.mark.parametrize(
    ("answer", "cause"), [(lambda: 1 / 0, "failed: ZeroDivision"), (lambda: ["text"], "tk.Finding")]
)
def test_a_broken_check_is_named(install, answer, cause):
    install(type("Broken", (), {"check": lambda self, task: answer()}))
    with pytest.raises(tk.PluginError, match=f"The check mine:mine .*{cause}"):
        glms().fit(confounded(100), **ROLES)


def test_a_check_that_quotes_a_cell_to_everybody_does_not_conform():
    class Indiscreet:
        def check(self, task):
            yield tk.Finding("largest", f"The largest is {task.baseline[0].values.max():,.0f}.", severity="note")

    with pytest.raises(tk.testing.ConformanceError, match="quoted a cell"):
        tk.testing.check("check", Indiscreet())
