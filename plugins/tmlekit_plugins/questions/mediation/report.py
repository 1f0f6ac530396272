"""What a result says of its mediators."""

from collections.abc import Iterator

import numpy as np

import tmlekit as tk

CLEAR = 4.0  # standard errors of a correlation
DIRECT, INDIRECT = "direct", "indirect"
MOST_SENTENCES = 9
MOST_MEANS = 50  # in the figure


def ignored_mediators(fit: tk.Fit) -> Iterator[tk.Finding]:
    """A warning if the chance of treatment given the mediators is flat, though their bearing on the outcome is not."""
    crossing = [key for key in fit.plan.means if _crosses_worlds(fit.plan, key.policy)]
    if not crossing:
        return
    predictions, policy = fit.predictions, crossing[0].policy
    folds, chances = predictions.folds[fit.sample.steps[1].rows], predictions.propensities[1][0]
    if any(np.ptp(chances[folds == fold]) > 0 for fold in np.unique(folds)):
        return
    outcomes, given = predictions.outcomes[policy, crossing[0].endpoint, 1][0], fit.plan.assignments[policy][1].follows
    if np.ptp(outcomes) > 0 and abs(np.corrcoef(outcomes, given)[0, 1]) * len(given) ** 0.5 > CLEAR:
        yield tk.Finding(
            "models",
            "The model of treatment gives every row the same chance, whatever its mediators, though they differ "
            "between the arms. The intervals of direct and indirect effects are then too narrow. Even in a trial, use "
            'a `propensity_learner` that sees them, such as {"name": "known", "propensity": 0.5}.',
        )


def section(result: tk.Record) -> tk.Section:
    """How the effects were split, what that assumes, and the means that they compare."""
    notes, mediators = list(_notes(result)), tk.in_words(result.nuisance.sample.roles.post_treatment)
    methods: list[str | tk.Finding] = [
        f"There were two nested regressions: with the mediators ({mediators}), and then without."
    ]
    if 1 in result.nuisance.fits[0].predictions.propensities:
        methods.append(
            "The chance of treatment was also modelled given the mediators, which takes the place of their density."
        )
    methods += [
        f"{label} is a natural {kind} effect."
        for label in result
        if (kind := _natural_effect(result.inference.plan, result.quantity(label).formula))
    ]
    steps = (
        "In the diagnostics, step 1 is before the mediators and step 2 after them. The balance at step 2 shows "
        "whether weighting gave one arm the other's distribution of the mediators."
    )
    sentences = {label: text for label in result if (text := _sentence(result, label, mediators))}
    spoken = list(sentences)[:MOST_SENTENCES]
    return tk.Section(
        "Mediation",
        [*notes, *_figure(result), steps],
        headline=[sentences[label] for label in spoken],
        speaks_for=spoken,
        methods=[*methods, *notes],
    )


def _sentence(result: tk.Record, label: str, mediators: str) -> str | None:
    """A direct or indirect effect, or the share mediated, in words."""
    formula, plan, sample = result.quantity(label).formula, result.inference.plan, result.nuisance.sample
    effect = f"effect of {sample.roles.treatments[0]} on {sample.roles.steps[-1].outcome}"
    if among := plan.populations[plan.means[next(formula.means())].population].label:
        effect += f" among rows with {among}"
    estimate = tk.estimate_in_words(result, label)
    if formula.operation == "quotient" and _natural_effect(plan, formula.parts[0]) == INDIRECT:
        return (
            f"The share of the {effect} that passes through {mediators} ({label}) is {estimate}. It means little "
            "unless the total effect is clearly not 0."
        )
    if (kind := _natural_effect(plan, formula)) is None:
        return None
    path = "through" if kind == INDIRECT else "not through"
    if formula.log_scale:
        estimate = f"{'an odds ratio' if formula.operation == 'odds_ratio' else 'a ratio'} of {estimate}"
    text = f"The {kind} {effect}, {path} {mediators} ({label}), is {estimate}."
    low, high = result[label].ci
    if formula.null_value is not None and low <= formula.null_value <= high:
        text += f" The data are compatible with no {kind} effect."
    return text


def _crosses_worlds(plan: tk.Plan, policy: int) -> bool:
    return plan.assignments[policy][-1].admits_everybody


def _notes(result: tk.Record) -> Iterator[str | tk.Finding]:
    sample, plan = result.nuisance.sample, result.inference.plan
    names = sample.roles.post_treatment
    if any(_crosses_worlds(plan, key.policy) for key in plan.means):
        through = tk.in_words(names) if len(names) == 1 else f"{tk.in_words(names)}, taken together"
        yield (
            f"Direct and indirect effects are natural ones, through {through}. They assume that the covariates hold "
            "all confounders of treatment and outcome, of treatment and mediator, and of mediator and outcome; that no "
            "confounder of mediator and outcome is affected by the treatment; and that the mediators' values overlap "
            "between the arms. Randomising the treatment secures only the first two."
        )
    if lost := int((~sample.steps[0].observed).sum()):
        yield tk.Finding.of(
            "gaps",
            tk.Private.count(lost),
            " rows lack both a mediator and the outcome. They are taken as lost at random, given the treatment and the "
            "covariates.",
            severity="note",
        )


def _natural_effect(plan: tk.Plan, formula: tk.Formula) -> str | None:
    """What a comparison of two means is called, if it changes only the treatment or only the mediators."""
    if not formula.is_contrast or not all(map(plan.is_plain_mean, formula.parts)):
        return None
    policies = [plan.means[mean].policy for mean in formula.means()]
    if len(policies) != 2 or not any(_crosses_worlds(plan, policy) for policy in policies):
        return None
    (mediators_under, level), (other_mediators_under, other_level) = (plan.assignments[own] for own in policies)
    if np.array_equal(mediators_under.values, other_mediators_under.values):
        return DIRECT
    return INDIRECT if np.array_equal(level.values, other_level.values) else None


def _figure(result: tk.Record) -> Iterator[tk.SectionFigure]:
    plan = result.inference.plan
    labels = [quantity.label for quantity in plan.quantities if plan.is_plain_mean(quantity.formula)][:MOST_MEANS]
    if labels:
        caption = (
            "The means that the effects compare. A direct effect changes the treatment and keeps the mediators; an "
            "indirect effect keeps the treatment and changes the mediators."
        )
        series = tk.Series.of(result.to_frame(means=True).loc[labels])
        yield tk.SectionFigure("intervals", [series], caption, unit_of=labels[0])
