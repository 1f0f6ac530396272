"""From the arguments of one call to an analysis for each outcome."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import tmlekit as tk

MOST_OUTCOMES = 200
BY_OUTCOME = ("estimands", "event", "outcome_kind", "outcome_bounds", "observed", "competing", "horizons", "grid")


def outcome_analyses(
    outcomes: Any, negative_controls: Any, arguments: Mapping[str, Any]
) -> tuple[dict[str, tk.Analysis], list[str]]:
    """The analysis of each outcome, by its label, and the labels of the negative controls.

    Parameters
    ----------
    outcomes, negative_controls
        As in ``TMLE.fit``.
    arguments
        The other arguments of ``fit``.
    """
    if outcomes is None:
        raise tk.OptionError('`negative_controls` go with `outcomes`. For one outcome, give outcomes=["y"].')
    if arguments.get("outcome") is not None:
        raise tk.OptionError("Give `outcome` or `outcomes`, not both.")
    labelled = _labelled(outcomes, "outcomes")
    controls = {} if negative_controls is None else _labelled(negative_controls, "negative_controls")
    if isinstance(negative_controls, Mapping) and (both := labelled.keys() & controls.keys()):
        raise tk.OptionError(f"{min(both)!r} labels two outcomes. To mark one of the `outcomes`, list only its label.")
    if not labelled.keys() - controls.keys():
        raise tk.OptionError("`outcomes` needs at least one outcome that is no negative control.")
    labelled |= {label: outcome for label, outcome in controls.items() if label not in labelled}
    if len(labelled) > MOST_OUTCOMES:
        raise tk.OptionError(f"There are {len(labelled):,} outcomes, but `fit` takes {MOST_OUTCOMES}. Use `scan`.")
    by_outcome = {name: arguments[name] for name in BY_OUTCOME if _is_by_outcome(name, arguments.get(name), labelled)}
    analyses = {}
    for label, outcome in labelled.items():
        own = {name: {str(key): value for key, value in given.items()}.get(label) for name, given in by_outcome.items()}
        with tk.concerning(label):
            analyses[label] = tk.Analysis(**{**arguments, **own, "outcome": outcome})
    return analyses, list(controls)


def _labelled(given: Any, argument: str) -> dict[str, Any]:
    if isinstance(given, Mapping):
        pairs = [(str(label), outcome) for label, outcome in given.items()]
    elif isinstance(given, set | frozenset) or getattr(given, "ndim", 1) > 1:
        raise tk.OptionError(f"`{argument}` takes a list of the names of columns, or a dict of labels and outcomes.")
    else:
        is_list = isinstance(given, Iterable) and not isinstance(given, str | tk.Layout)
        pairs = [(_label(outcome, argument), outcome) for outcome in (given if is_list else [given])]
    for label, count in Counter(label for label, _ in pairs).items():
        if count > 1 or not label:
            raise tk.OptionError(
                f"`{argument}` needs a label of its own for each outcome, but has {label!r} {count} time(s). "
                "Give each column's name once, or a dict of labels and outcomes."
            )
    return dict(pairs)


def _label(outcome: Any, argument: str) -> str:
    if isinstance(outcome, tk.Layout):
        return str(outcome.column)
    if isinstance(outcome, Iterable) and not isinstance(outcome, str | tuple):
        raise tk.OptionError(f"An outcome of several columns needs a label: give `{argument}` as {{label: outcome}}.")
    return str(outcome)


def _is_by_outcome(argument: str, given: Any, labels: Mapping[str, Any]) -> bool:
    """A dict of estimands is for every outcome, unless it has the outcomes' own labels."""
    if not isinstance(given, Mapping):
        return False
    unknown = [key for key in given if str(key) not in labels]
    has_lists = any(isinstance(value, list | tuple) for value in given.values())
    if argument == "estimands" and len(unknown) == len(given) and not has_lists:
        return False
    if unknown:
        hint = tk.did_you_mean(unknown[0], labels)
        raise tk.OptionError(f"`{argument}` is given by outcome, but no outcome is labelled {unknown[0]!r}. {hint}")
    return True
