"""Reads a study from TOML. A value such as ``"mine.py:name"`` stands for an object in a Python file beside it."""

import re
import sys
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any, Literal

import pydantic

import tmlekit as tk
from tmlekit_simulations.baselines import BASELINES, OnSameFits
from tmlekit_simulations.estimators import WithModels, model_grid
from tmlekit_simulations.scenario import Scenario, Specification, get_scenario, grid
from tmlekit_simulations.study import Study

REFERENCE = re.compile(r"(?P<file>.+\.py):(?P<name>\w+)")


class StudyFile(tk.Options):
    version: Literal[1] = 1
    scenarios: list[Any]
    estimators: dict[str, dict[str, Any]]
    defaults: dict[str, Any] = pydantic.Field(default_factory=dict)
    """Keys that every estimator has, unless it sets its own."""
    sizes: list[pydantic.StrictInt] | None = None
    replicates: pydantic.StrictInt = 1000
    seed: pydantic.StrictInt = 0
    estimands: list[str] | None = None
    common_random_numbers: pydantic.StrictBool = False


class EstimatorKeys(tk.Options):
    """The keys of an estimator's table, beside the options of ``tk.TMLE``."""

    method: Any = "tmle"
    outcome_model: Specification | None = None
    propensity_model: Specification | None = None
    model_grid: pydantic.StrictBool = False
    intervals: pydantic.StrictBool | None = None


def read_study(path: str | Path) -> Study:
    """The study that a TOML file describes. Any Python file that it names is run.

    Parameters
    ----------
    path
        The study file.

    Returns
    -------
    Study
        The study, ready to run.
    """
    return read_study_and_sources(Path(path))[0]


def read_study_and_sources(path: Path, **defaults: Any) -> tuple[Study, list[Path]]:
    """The study, and every file that was read for it."""
    files = _Files(path.resolve().parent)
    with _at(path.name):
        try:
            written = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        except UnicodeDecodeError as error:
            raise tk.OptionError("This is not UTF-8 text. Save it again with that encoding.") from error
        except tomllib.TOMLDecodeError as error:
            raise tk.OptionError(f"This is not valid TOML: {error}") from error
        file = StudyFile(**defaults | files.resolve(written))
        scenarios: list[Scenario] = []
        estimators: dict[str, Any] = {}
        for index, entry in enumerate(file.scenarios):
            with _at(f"scenarios[{index}]"):
                scenarios += _scenarios(entry)
        with _at("defaults"):
            _check_keys(file.defaults)
        for label, entry in file.estimators.items():
            with _at(f"estimators.{label}"):
                estimators |= _estimators(label, entry, file.defaults)
        names = ("sizes", "replicates", "seed", "estimands", "common_random_numbers")
        settings = {name: getattr(file, name) for name in names}
        study = Study(scenarios=scenarios, estimators=estimators, **settings)
    return study, [path, *(files.folder / name for name in files.modules)]


@contextmanager
def _at(place: str) -> Iterator[None]:
    try:
        yield
    except tk.TmlekitError as error:
        raise tk.OptionError(f"{place}: {error}") from error


def _scenarios(entry: Any) -> list[Scenario]:
    if isinstance(entry, list):
        return [scenario for item in entry for scenario in _scenarios(item)]
    parameters = dict(entry) if isinstance(entry, dict) else {"name": entry}
    if "name" not in parameters:
        raise tk.OptionError("The key `name` is missing.")
    name, sizes, varied = (parameters.pop(key, None) for key in ("name", "sizes", "grid"))
    if not isinstance(varied, dict | None):
        raise tk.OptionError("`grid` must be a table of lists, such as { overlap = [0.5, 1] }.")
    values = {key: [value] for key, value in parameters.items()} | (varied or {})
    if isinstance(name, str) or callable(name):
        scenarios = grid(name, **values)
    elif values:
        raise tk.OptionError(f"Only a name or a function takes parameters such as {next(iter(values))!r}.")
    else:
        scenarios = [get_scenario(name)]
    return scenarios if sizes is None else [scenario.replace(sizes=sizes) for scenario in scenarios]


def _check_keys(entry: dict[str, Any]) -> None:
    known = [*EstimatorKeys.model_fields, *tk.TMLE.model_fields]
    for key in entry.keys() - known:
        raise tk.OptionError(f"There is no key {key!r}. {tk.did_you_mean(key, known)}")


def _estimators(label: str, entry: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    _check_keys(entry)
    options = defaults | entry
    keys = EstimatorKeys(**{key: options.pop(key) for key in EstimatorKeys.model_fields if key in options})
    method = keys.method
    methods = {entry.name for entry in tk.get_registry().entries("method")} | BASELINES.keys()
    if isinstance(method, str) and ":" not in method and method not in methods:
        raise tk.OptionError(f"There is no `method` {method!r}. {tk.did_you_mean(method, sorted(methods))}")
    if "method" not in defaults | entry and label.casefold() in methods - {"tmle"}:
        raise tk.OptionError(f'This would be a TMLE under another method\'s name. Add method = "{label.casefold()}".')
    if isinstance(method, str | dict) and method != "unadjusted":
        estimator: Any = tk.TMLE(method=method, **options)
        if keys.intervals is False:
            estimator = OnSameFits(estimator, intervals=False)
    elif unused := entry.keys() & options.keys():
        raise tk.OptionError(f"This `method` takes no options, so {min(unused)!r} would be ignored.")
    else:
        estimator = method
    if keys.outcome_model or keys.propensity_model:
        if keys.model_grid:
            raise tk.OptionError("`model_grid` runs every pair of models. Drop `outcome_model` and `propensity_model`.")
        estimator = WithModels(estimator, keys.outcome_model or "right", keys.propensity_model or "right")
    return dict(model_grid({label: estimator})) if keys.model_grid else {label: estimator}


@dataclass(frozen=True)
class _Files:
    folder: Path
    modules: dict[str, ModuleType] = field(default_factory=dict)

    def resolve(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self.resolve(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.resolve(item) for item in value]
        if not isinstance(value, str) or not (match := REFERENCE.fullmatch(value)):
            return value
        file, name = match.groups()
        if file not in self.modules:
            self.modules[file] = _run(self.folder / file)
        if name not in (defined := vars(self.modules[file])):
            hint = tk.did_you_mean(name, [known for known in defined if not known.startswith("_")])
            raise tk.OptionError(f"{file} does not define {name!r}. {hint}")
        return defined[name]


def _run(path: Path) -> ModuleType:
    """Compiled afresh each time, since Python's cache can miss an edit made within the same second."""
    module = ModuleType(f"study_file_{path.stem}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # so that it can import its neighbours
    try:
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    except Exception as error:
        raise tk.OptionError(f"{path.name} could not be run: {type(error).__name__}: {error}") from error
    return module
