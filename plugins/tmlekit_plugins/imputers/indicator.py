"""The missing-indicator method."""

from collections.abc import Mapping, Sequence

import tmlekit as tk


class Indicator(tk.Options):
    """Draws nothing: the models see the median with an indicator of the gap, or a level of its own for text.

    It is right if a value that was not recorded played no part in the choice of treatment. It is biased if gaps are
    random, since the rows with a gap stay confounded.
    """

    def impute(self, task: tk.ImputationTask) -> Sequence[Mapping[tk.Name, tk.Floats]]:
        """No imputations, so that every gap is marked."""
        return []
