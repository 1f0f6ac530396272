"""What the outcomes show when they are taken together."""

import tmlekit as tk

MOST_NAMED = 8


def family(result: tk.JointRecord) -> tk.Section:
    """Which effects remain clear, allowing for the others."""
    outcomes = [name for name in result.results if name not in result.apart]
    adjusted = result.to_frame(adjust="max_t")["p_adjusted"].dropna()
    clear = list(adjusted.index[adjusted < 1 - result.confidence_level])
    allowing = f"Allowing for all {len(adjusted)} comparisons (max-t, at {1 - result.confidence_level:.3g})"
    headline = []
    if len(adjusted) > 1 and clear:
        more = f", and {len(clear) - MOST_NAMED} more" if len(clear) > MOST_NAMED else ""
        headline = [f"{allowing}, the data show an effect for {tk.in_words(clear[:MOST_NAMED])}{more}."]
    elif len(adjusted) > 1:
        headline = [f"{allowing}, none shows a clear effect."]
    assumptions = "The adjustment counts only the comparisons that are shown."
    if plain := [name for name in outcomes if not any(own.assumptions for own in result.results[name].sections)]:
        which = "" if plain == outcomes else f" of {tk.in_words(plain)}"
        assumptions = (
            f"A causal reading{which} assumes that treatment is as good as random given the covariates, and that each "
            f"outcome is missing at random given treatment and covariates. {assumptions}"
        )
    methods = (
        f"The outcomes ({tk.in_words(outcomes)}) were analysed in the same folds, with the same imputations if any, "
        "and each with its own models of the outcome and of its missing values. Their covariance came from the "
        "correlation of their influence values, with any spread between splits and imputations."
    )
    return tk.Section("Several outcomes", [assumptions], headline, methods=[methods])


def negative_controls(result: tk.JointRecord) -> tk.Section:
    """Whether treatment seems to move what it cannot. The controls are judged as a family of their own."""
    others = tuple(name for name in result.results if name not in result.apart)
    as_family = tk.JointRecord(result.results, result.joint_covariance, apart=others)
    adjusted = as_family.to_frame(adjust="max_t")["p_adjusted"].dropna()
    moved = list(adjusted.index[adjusted < 1 - result.confidence_level])
    controls = tk.in_words(list(result.apart))
    blocks: list[str | tk.Finding] = [
        f"Treatment is assumed to have no effect on {controls}. An apparent effect there points to confounding or "
        "selection that may bias the other estimates too. The lack of one is reassuring only if the interval is "
        "narrow, and the control shares the outcomes' confounders."
    ]
    if moved:
        text = f"A negative control shows an effect ({tk.in_words(moved)}), so the other estimates may be biased too."
        return tk.Section("Negative controls", [*blocks, tk.Finding("negative control", text)], [text])
    headline = [f"No clear effect is seen on {controls}, where there should be none."] if len(adjusted) else []
    return tk.Section("Negative controls", blocks, headline)
