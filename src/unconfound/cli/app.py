"""The commands, in the order of the help."""

from collections.abc import Callable

from cyclopts import App, Parameter

from unconfound._version import __version__
from unconfound.cli.adapt import adapt
from unconfound.cli.audit import audit
from unconfound.cli.bench import bench
from unconfound.cli.cache import cache
from unconfound.cli.check import check
from unconfound.cli.clean import clean
from unconfound.cli.demo import demo
from unconfound.cli.evaluate import evaluate
from unconfound.cli.explain import explain
from unconfound.cli.export import export
from unconfound.cli.fit import fit
from unconfound.cli.methods import methods
from unconfound.cli.predict import predict
from unconfound.cli.serve import serve
from unconfound.cli.validate import validate

app = App(
    name="unconfound",
    help="Image classifiers that stay right when the background, colour or style changes.",
    help_format="plaintext",
    version=__version__,
    default_parameter=Parameter(negative=()),
)

_COMMANDS: tuple[Callable[..., object], ...] = (
    demo,
    audit,
    validate,
    fit,
    predict,
    check,
    adapt,
    evaluate,
    explain,
    export,
    clean,
    serve,
    bench,
    methods,
    cache,
)
for _place, _command in enumerate(_COMMANDS):
    app.command(_command, sort_key=_place)
