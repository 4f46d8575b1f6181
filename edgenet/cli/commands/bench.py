"""edgenet bench"""

from pathlib import Path
from typing import Any

import click

from edgenet.cli import options
from edgenet.cli.console import print_json, print_table


@click.command("bench")
@click.argument("bundles", nargs=-1, required=True, type=options.PATH)
@options.engine
@click.option("--seconds", type=click.FloatRange(0.05, 3600), default=3.0, help="Time spent on each engine.")
@options.as_json
def command(bundles: tuple[Path, ...], as_json: bool, **settings: Any) -> None:
    """Measure latency and frames per second."""
    from edgenet.measure.benchmark import benchmark
    from edgenet.suite.baseline import torch_baselines

    results = benchmark(bundles, baseline=torch_baselines, **settings)
    if as_json:
        print_json([result.model_dump() for result in results])
        return
    rows = (
        (
            row.name,
            row.backend,
            row.precision,
            *(f"{value:.2f}" for value in (row.latency_ms.p50, row.latency_ms.p95, row.latency_ms.p99, row.fps)),
        )
        for row in results
    )
    print_table(rows, ("Bundle", "Back end", "Precision", "p50 ms", "p95 ms", "p99 ms", "FPS"))
