from typing import Any

import click

from edgenet.cli import options
from edgenet.cli.console import print_json, print_next, print_table


@click.command()
@options.model
@click.option("--data", type=options.PATH, metavar="SET", required=True, help="Images like its own; labels optional.")
@click.option("--speedup", type=float, metavar="X", required=True, help="Up to 10, over its own INT8 engine here.")
@options.max_drop
@click.option("--shrink-input/--keep-input", default=None, help="Before any cut, or never. Default: as loses least.")
@click.option("--epochs", type=click.IntRange(1), help="Of distillation. Default: up to 40, by the set's size.")
@options.backend
@click.option("--seed", type=click.IntRange(0), help="Default: 0.")
@click.option("-o", "--output", type=options.PATH, metavar="DIR", required=True, help="Gets best.safetensors.")
@options.overwrite_run
@options.as_json
def command(as_json: bool, **given: Any) -> None:
    """Make a classifier faster by a smaller input, fewer layers and fewer channels, keeping its answers."""
    from edgenet.compress import compress

    result = compress(**options.stated(given))
    if as_json:
        print_json(result)
        return
    rows = (
        (step.name, f"{step.latency_ms:.2f}", f"{step.speedup:.2f}x", f"{step.drop:.1f}", f"{step.score:.1f}")
        for step in result.steps
    )
    print_table(rows, ("Step", "INT8 ms", "Speed-up", "Estimated loss", result.metric))
    click.echo(f"\nAccuracy against latency: {result.plot}")
    print_next("build", "--weights", result.checkpoint, "--int8")
