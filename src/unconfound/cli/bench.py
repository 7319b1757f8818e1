"""The `bench` command."""

from pathlib import Path

from unconfound.cli import output
from unconfound.cli.arguments import (
    Device,
    Json,
    Overwrite,
    Plugins,
    Settings,
    comma_list,
    parse_settings,
)
from unconfound.plugins import load_plugins


def bench(
    name: str | None = None,
    /,
    *,
    data: Path | None = None,
    methods: tuple[str, ...] = (),
    seeds: int = 3,
    profile: str | None = None,
    splits: tuple[str, ...] = (),
    selection: str | None = None,
    settings: Settings = (),
    jobs: int | None = None,
    out: Path | None = None,
    overwrite: Overwrite = False,
    json: Json = False,
    device: Device = "auto",
    plugin: Plugins = (),
) -> None:
    """Run a benchmark, or list them. Finished runs are not repeated.

    Args:
        name: The benchmark.
        data: Where its data lies.
        methods: Such as erm,csg-ind. By default, all that apply.
        seeds: How many seeds to run.
        profile: 'paper' for the paper's own protocol.
        splits: Only these test splits, or for speed these rows.
        selection: 'oracle' selects on labelled target images, and marks its figures.
        jobs: Runs at once. By default, one for each core.
        out: Folder for the runs, the tables and an HTML report.
    """
    from unconfound import benchmarks
    from unconfound.benchmarks.performance import MEASUREMENTS, measure

    load_plugins(plugin)
    if name is None:
        listed = [(b["name"], b["summary"]) for b in benchmarks.describe_benchmarks()]
        output.show_table(listed + [(key, entry[0]) for key, entry in MEASUREMENTS.items()])
        return
    if name in MEASUREMENTS:
        rows, sizes = comma_list(splits), parse_settings(settings)
        found = measure(name, data, out, device, splits=rows, settings=sizes, overwrite=overwrite)
        output.show_result(found, json)
        return
    result = benchmarks.bench(
        name,
        data=data,
        methods=comma_list(methods) or None,
        seeds=seeds,
        profile=profile,
        splits=comma_list(splits) or None,
        selection=selection,
        settings=parse_settings(settings),
        jobs=jobs,
        out=out,
        overwrite=overwrite,
        device=device,
        plugins=plugin,
    )
    output.show_result(result, json)
