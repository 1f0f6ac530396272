"""The second half of a fit, which needs only the models' predictions."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Self

from tmlekit.engine.nuisance import Nuisance
from tmlekit.inference.options import TargetingOptions
from tmlekit.result import Result, announced
from tmlekit.results.concluding import conclude


class Targeting(TargetingOptions):
    """The options that apply once the models are fitted. ``Result.retarget`` changes them without refitting."""

    def target(self, nuisance: Nuisance, *, warn: bool = True) -> Result:
        """Turn fitted models into estimates.

        Parameters
        ----------
        nuisance
            From ``TMLE.fit_nuisance``.
        warn
            Whether to raise the result's warnings. It holds them either way.

        Returns
        -------
        Result
            The estimates, with their intervals and warnings.
        """
        record, warnings = conclude(nuisance, self._with_defaults(nuisance.defaults))
        return announced(record, warnings if warn else (), stacklevel=4)

    @property
    def _chosen(self) -> dict[str, Any]:
        """The options that the user set. None leaves the choice open."""
        return {name: value for name, value in self if name in self.model_fields_set and value is not None}

    def _with_defaults(self, defaults: Mapping[str, Any]) -> Self:
        unset = {name: value for name, value in defaults.items() if name not in self._chosen}
        return self.replace(**unset) if unset else self
