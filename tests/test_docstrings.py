"""Every public name says what it is for, and what its parameters mean."""

import dataclasses
import doctest
import inspect
import pydoc
import re
from functools import cached_property

import pydantic
import pytest

import tmlekit as tk
import tmlekit_simulations as sim
from tmlekit import testing
from tmlekit._base.docstrings import field_meanings

PUBLIC = {
    f"{prefix}.{name}": value
    for prefix, package in {"tk": tk, "sim": sim, "testing": testing}.items()
    for name in package.__all__
    if (inspect.isclass(value := getattr(package, name)) or inspect.isfunction(value))
    and value.__module__.startswith("tmlekit")
}
# What users reach through a result.
RESULT = tk.TMLE(outcome_learner="mean", propensity_learner="mean", folds=1).fit(
    {"a": [0, 1] * 20, "y": range(40)}, outcome="y", treatment="a", covariates=[], checks=False
)
PUBLIC |= {"diagnostics": type(RESULT.diagnostics), "sensitivity": type(RESULT.sensitivity)}
PUBLIC |= {
    f"{entry.kind} {entry.name}": entry.factory
    for entry in tk.get_registry().search("tmlekit")[0]
    if entry.kind not in ("command", "scenario", "matrix_part")
}
# A contract describes these once, for all that keep it.
IN_A_CONTRACT = {"plan", "assign", "fit", "fit_folds", "predict", "estimate", "forward", "inverse", "check", "impute"}
OPTIONAL = {
    "supports",
    "label",
    "description",
    "example_options",
    "example_analysis",
    "candidates",
    "fit_weights",
    "compare",
    "starting_from",
}


def members(cls):
    """The public methods and properties that our own classes define."""
    is_contract = getattr(cls, "_is_protocol", False)
    for base in cls.__mro__:
        for name, member in vars(base).items() if base.__module__.startswith("tmlekit") else ():
            inherits_text = not is_contract and name in IN_A_CONTRACT | OPTIONAL and cls not in (tk.TMLE, tk.Effects)
            # A layout's steps are described once, by their base.
            inherits_text |= base not in tk.Layout.__mro__ and issubclass(cls, tk.Layout) and hasattr(tk.Layout, name)
            if not (name.startswith(("_", "model_")) or inherits_text):
                member = getattr(member, "__func__", member)
                if inspect.isfunction(member) or isinstance(member, property | cached_property):
                    yield name, member


def fields(cls):
    if issubclass(cls, pydantic.BaseModel):
        return list(cls.model_fields)
    if dataclasses.is_dataclass(cls):
        return [field.name for field in dataclasses.fields(cls) if field.init]
    own = vars(cls).get("__init__")
    is_ours = inspect.isfunction(own) and own.__module__.startswith("tmlekit")
    return list(getattr(cls, "_fields", parameters(own) if is_ours else []))


def parameters(function):
    return [name for name in inspect.signature(function).parameters if name not in ("self", "cls")]


def described(docstring):
    """The names that head an entry of the Parameters section."""
    section = inspect.cleandoc(docstring or "").partition("Parameters\n----------\n")[2]
    heads = re.findall(r"^(\S[^:\n]*)(?::.*)?\n +\S", section.split("\nReturns\n")[0], re.MULTILINE)
    return {name.strip(" *\\") for head in heads for name in head.split(",")}


def faults(name, value):
    if not (value.__doc__ or "").strip() or value.__doc__.startswith(f"{getattr(value, '__name__', '')}("):
        yield f"{name} has no docstring"
    if inspect.isclass(value):
        known = described(value.__doc__) | field_meanings(value).keys()
        yield from (
            f"{name}.{field} is not described" for field in fields(value) if field not in known and field[0] != "_"
        )
        for member_name, member in members(value):
            yield from faults(f"{name}.{member_name}", member)
    elif inspect.isfunction(value):
        known = described(value.__doc__)
        yield from (f"{name}({given}) is not described" for given in parameters(value) if given not in known)


@pytest.mark.parametrize("name", PUBLIC)
def test_it_is_described(name):
    assert list(faults(name, PUBLIC[name])) == []


def test_a_missing_description_is_noticed():
    def half(first, second):
        """Has text.

        Parameters
        ----------
        first
            Described.
        """

    assert list(faults("half", half)) == ["half(second) is not described"]
    assert list(faults("bare", lambda: None)) == ["bare has no docstring"]


def test_help_gives_the_meaning_of_each_option_and_argument():
    assert described(tk.TMLE.__doc__) == tk.TMLE.model_fields.keys()
    several = ["outcomes", "negative_controls"]
    assert parameters(tk.TMLE.fit) == ["data", *tk.Analysis.model_fields, *several, "misspelt"]


@pytest.mark.parametrize("name", [name for name in PUBLIC if name.startswith(("tk.", "sim."))])
def test_help_itself_prints_the_docstring(name):
    assert pydoc.getdoc(PUBLIC[name]) == inspect.cleandoc(PUBLIC[name].__doc__).rstrip()


def test_help_opens_with_the_defaults_and_no_validators():
    opening = pydoc.plaintext.document(tk.TMLE).partition("Method resolution order")[0]
    assert "folds='auto'" in opening and "Folds for cross-fitting" in opening and "Validator" not in opening


def test_reprs_are_short():
    assert repr(tk.TMLE(folds=5)) == "TMLE(folds=5)"
    estimate = tk.Estimate(2 / 3, 0.1, (0.5, 0.75), float("nan"), False, 30)
    assert repr(estimate) == "Estimate(0.666667, std_error=0.1, ci=(0.5, 0.75))"
    for value in (RESULT["ate"], RESULT.nuisance, RESULT.nuisance.sample, RESULT.nuisance.fits[0]):
        assert len(repr(value)) < 100


def test_the_examples_in_docstrings_run():
    runner, finder = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS), doctest.DocTestFinder()
    for name, value in PUBLIC.items():
        for example in finder.find(value, name, globs={}) if name.startswith(("tk.", "sim.")) else ():
            runner.run(example)
    assert runner.failures == 0 and runner.tries > 10
