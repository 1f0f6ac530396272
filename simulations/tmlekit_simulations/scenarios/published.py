"""Scenarios from the literature. Columns beyond the analyst's covariates are there for the right models."""

import numpy as np
from scipy.special import expit

from tmlekit_simulations.equations import Columns
from tmlekit_simulations.scenario import Scenario
from tmlekit_simulations.scenarios.draws import Overlap, coin, logistic_coin, point_roles, same_models


def kang_schafer(effect: float = 0.0) -> Scenario:
    """Kang and Schafer (Statistical Science, 2007), as an effect. The analyst sees only distorted covariates."""

    def sample(n: int, rng: np.random.Generator) -> Columns:
        z1, z2, z3, z4 = rng.standard_normal((4, n))
        a = logistic_coin(-z1 + 0.5 * z2 - 0.25 * z3 - 0.1 * z4, n, rng)
        y = 210 + 27.4 * z1 + 13.7 * (z2 + z3 + z4) + effect * a + rng.standard_normal(n)
        x1, x2 = np.exp(z1 / 2), z2 / (1 + np.exp(z1)) + 10
        x3, x4 = (z1 * z3 / 25 + 0.6) ** 3, (z2 + z4 + 20) ** 2
        return {"z1": z1, "z2": z2, "z3": z3, "z4": z4, "x1": x1, "x2": x2, "x3": x3, "x4": x4, "a": a, "y": y}

    seen = ["x1", "x2", "x3", "x4"]
    models = same_models(["z1", "z2", "z3", "z4"], seen)
    return Scenario(name="kang_schafer", sample=sample, truth={"ate": effect}, roles=point_roles(seen), models=models)


def luque_fernandez() -> Scenario:
    """Luque-Fernandez et al. (Statistics in Medicine, 2018): a binary outcome with thin overlap."""

    def sample(n: int, rng: np.random.Generator) -> Columns:
        w1, w2 = coin(0.5, n, rng), coin(0.65, n, rng)
        w3, w4 = rng.uniform(0, 4, n).round(), rng.uniform(0, 5, n).round()
        a = logistic_coin(-5 + 0.05 * w2 + 0.25 * w3 + 0.6 * w4 + 0.4 * w2 * w4, n, rng)
        y = logistic_coin(-1 + a - 0.1 * w1 + 0.35 * w2 + 0.25 * w3 + 0.2 * w4 + 0.15 * w2 * w4, n, rng)
        return {"w1": w1, "w2": w2, "w3": w3, "w4": w4, "w2_w4": w2 * w4, "a": a, "y": y}

    seen = ["w1", "w2", "w3", "w4"]
    return Scenario(
        name="luque_fernandez",
        sample=sample,
        truth={"ate": 0.192913, "rr": 1.324942, "or": 2.522677},
        roles=point_roles(seen, estimands=["ate"]),
        models=same_models([*seen, "w2_w4"], seen),
    )


def statins() -> Scenario:
    """Zivich and Breskin (Epidemiology, 2021), who drew 3,000 rows: statins and cardiovascular disease."""

    def sample(n: int, rng: np.random.Generator) -> Columns:
        flat = rng.random(n) < 20 / 27.5
        age = np.where(flat, rng.uniform(40, 60, n), rng.triangular(60, 60, 75, n)).round()
        log_age = np.log(age)
        ldl = np.log(100) + 0.005 * age + 0.18 * rng.standard_normal(n)
        diabetes = logistic_coin(-4.23 + 0.03 * ldl - 0.02 * age + 0.0009 * age**2, n, rng)
        frailty = expit(-5.5 + 0.05 * (age - 20) + 0.001 * age**2 + rng.standard_normal(n))
        by_age = -2.07 * log_age + 0.051 * log_age**2 - 1.04 * ldl * log_age
        risk = expit(4.299 + 3.501 * diabetes + 4.09 * ldl + by_age + 0.01 * frailty)
        band = np.digitize(risk, [0.05, 0.075, 0.2])
        by_band = np.array([0, 0.273, 1.592, 2.641])[band]
        by_age = -0.046 * (age - 30) + 0.003 * (age - 30) ** 2
        by_ldl = 0.112 * ldl + 0.973 * (ldl > np.log(160))
        a = logistic_coin(-3.471 + 1.39 * diabetes + by_ldl + by_age + by_band, n, rng)
        untreated = -6.25 + 0.45 * np.sqrt(age - 39) + 1.75 * diabetes + 0.29 * np.exp(risk + 1)
        untreated += 0.14 * ldl**2 * (ldl > np.log(120))
        y = logistic_coin(untreated + a * (-0.75 + 0.35 * (5 - ldl) * (ldl < np.log(130))), n, rng)
        bands = {f"risk_band_{level}": (band == level).astype(float) for level in (1, 2, 3)}
        return {"age": age, "log_ldl": ldl, "diabetes": diabetes, "risk": risk, **bands, "a": a, "y": y}

    seen = ["age", "log_ldl", "diabetes", "risk", "risk_band_1", "risk_band_2", "risk_band_3"]
    return Scenario(name="statins", sample=sample, truth={"ate": -0.10815}, roles=point_roles(seen))


def sparse_overlap(effect: float = 1.0, overlap: Overlap = 1.0) -> Scenario:
    """After Gruber and van der Laan (International Journal of Biostatistics, 2010): propensities up to 0.998."""

    def sample(n: int, rng: np.random.Generator) -> Columns:
        w1, w2, w3 = (coin(0.5, n, rng) for _ in range(3))
        a = logistic_coin((1.5 * w1 + 4.5 * w2 - 3 * w3) / overlap, n, rng)
        y = effect * a + 2 * w1 + 3 * w2 - 4 * w3 + rng.standard_normal(n)
        return {"w1": w1, "w2": w2, "w3": w3, "a": a, "y": y}

    seen = ["w1", "w2", "w3"]
    return Scenario(
        name="sparse_overlap",
        sample=sample,
        truth={"ate": effect},
        roles=point_roles(seen),
        models=same_models(seen, []),
    )
