from pathlib import Path
from typing import Any

import click

from edgenet.cli import options
from edgenet.cli.console import print_json
from edgenet.errors import EdgenetError


@click.command()
@options.bundle
@click.argument("sources", nargs=-1, required=True, type=options.PATH, metavar="SOURCE...")
@options.engine
@options.as_json
def command(bundle: Path, sources: tuple[Path, ...], as_json: bool, **engine_options: Any) -> None:
    """Run a bundle on images and folders."""
    from edgenet.data.images import list_images, map_images
    from edgenet.runtime.classification import Classification
    from edgenet.runtime.engine import load

    paths = [path for source in sources for path in (list_images(source) if source.is_dir() else [source])]
    if not paths:
        raise EdgenetError(f"{sources[0]} holds no images.")
    results = []
    with load(bundle, **engine_options) as engine:
        for path, result in zip(paths, map_images(engine, paths), strict=True):
            if result is None:
                continue
            results.append({"source": path, **result.to_dict()})
            if not as_json:
                found = (
                    result.top(1)
                    if isinstance(result, Classification)
                    else zip(result.labels, result.confidence, strict=True)
                )
                click.echo(f"{path}: " + ", ".join(f"{label} {confidence:.0%}" for label, confidence in found))
    if as_json:
        print_json(results)
    if broken := len(paths) - len(results):
        raise EdgenetError(f"{broken} of {len(paths)} files could not be read.")
