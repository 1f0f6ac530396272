"""``tmlekit sample-size``."""

from math import ceil
from statistics import NormalDist

import click

POSITIVE = click.FloatRange(min=0, min_open=True)
SHARE = click.FloatRange(0, 1, min_open=True, max_open=True)


@click.command("sample-size")
@click.option("--effect", type=POSITIVE, required=True, help="The size of the effect to detect.")
@click.option("--std-error", type=POSITIVE, required=True, help="The pilot's standard error.")
@click.option("--rows", type=click.IntRange(min=1), required=True, help="The pilot's size.")
@click.option("--power", type=SHARE, default=0.8, show_default=True)
def sample_size(effect: float, std_error: float, rows: int, power: float) -> None:
    """The rows needed to detect an effect at the 5% level."""
    z = NormalDist().inv_cdf
    click.echo(ceil(rows * ((z(0.975) + z(power)) * std_error / effect) ** 2))
