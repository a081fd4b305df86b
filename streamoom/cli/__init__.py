"""The `streamoom` command. Models load inside each command, so that `--help` answers at once."""

import io
import os
import signal
import sys
import warnings
from pathlib import Path
from typing import Any, NoReturn

import click

from streamoom._core.text import escaped
from streamoom.cli import options
from streamoom.cli.settings import Settings
from streamoom.compiling import USES, compile_kernels


class _Commands(click.Group):
    def main(self, *args: Any, **kwargs: Any) -> NoReturn:
        """Run a command, and report any error in one line."""
        kwargs["standalone_mode"] = False
        kwargs["windows_expand_args"] = False  # or --end * would become the names of files
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            sys.exit(super().main(*args, **kwargs))
        except click.exceptions.NoArgsIsHelpError as error:
            error.show()
            sys.exit(error.exit_code)
        except click.ClickException as error:
            _fail(error.format_message(), error.exit_code)
        except OSError as error:
            where = f"{error.filename}: " if error.filename else ""
            _fail(f"{where}{error.strerror or error}", 1)
        except ValueError as error:
            _fail(str(error), 1)
        except click.Abort:
            sys.exit(128 + signal.SIGINT)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            # The reader has what it wanted. Python's last flush must not complain either.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 0


def _fail(message: str, status: int) -> NoReturn:
    click.echo(f"streamoom: error: {escaped(message)}", err=True)
    sys.exit(status)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="streamoom")
def main() -> None:
    """Predict the next symbol of a stream, and say how surprising each one was."""


@main.command()
@click.argument("file", type=options.INPUT)
@options.symbols
@click.option(
    "--top",
    type=click.IntRange(0, 10_000),
    default=5,
    show_default=True,
    metavar="N",
    help="How many surprises and next symbols to list.",
)
@click.option("--exact", is_flag=True, hidden=True, expose_value=False)  # accuracy always is
@options.output
@options.common
@options.as_json
def predict(top: int, as_json: bool, plot: Path | None, **given: Any) -> int:
    """Summarise a stream, with its most surprising events.

    FILE has one event a line, such as a raw log, unless an option says otherwise. It may be
    gzipped, and - is standard input.
    """
    from streamoom.cli import predicting

    return predicting.run(Settings(**given, plot=plot), top, as_json)


@main.command()
@click.argument("file", type=options.INPUT, default="-")
@options.symbols
@click.option(
    "--false-alarm-rate",
    "rate",
    type=click.FloatRange(1e-9, 0.25),
    metavar="RATE",
    help="Flag this share of ordinary events.  [default: one alarm for each incident]",
)
@click.option("--alarms-only", is_flag=True, help="Write only the events that raise an alarm.")
@click.option(
    "--idle",
    type=float,
    metavar="SECONDS",
    help="Close a key's session when it has been quiet for so long, and judge it whole.",
)
@options.common
def watch(rate: float | None, alarms_only: bool, **given: Any) -> int:
    """Follow a stream, and write a JSON line for each event at once.

    It reads standard input, as in: tail -F app.log | streamoom watch --alarms-only
    """
    from streamoom.cli import watching

    return watching.run(Settings(**given, live=True), rate, alarms_only)


@main.command()
@click.argument("file", type=options.INPUT)
@options.table
@options.key
@click.option(
    "--horizon",
    type=click.IntRange(1, 10_000),
    default=10,
    show_default=True,
    metavar="N",
    help="How many steps to forecast.",
)
@click.option(
    "--level",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    default=0.95,
    show_default=True,
    help="The probability of each interval.",
)
@click.option(
    "--season",
    type=click.IntRange(1),
    multiple=True,
    metavar="N",
    help="A cycle's length in steps, or 1 for none. May be repeated.  [default: found]",
)
@click.option(
    "--point",
    type=click.Choice(["median", "mean"]),
    default="median",
    show_default=True,
    help="Means add up to the total to expect.",
)
@options.decimal
@options.common
@options.forecasts
@options.as_json
def forecast(
    horizon: int, level: float, season: tuple[int, ...], point: str, as_json: bool, **given: Any
) -> int:
    """Forecast a series of numbers, with intervals.

    FILE has one number a line, or a --column of them. Without dates, the oldest comes first.
    With --key, the table holds many series.
    """
    from streamoom.cli import forecasting

    settings = Settings(**given, is_series=True)
    return forecasting.run(
        settings, forecasting.ForecastOptions(horizon, level, season, point, as_json)
    )


@main.command("compile")
@click.argument("uses", type=click.Choice(USES), nargs=-1, metavar="[USE]...")
def compile_ahead(uses: tuple[str, ...]) -> None:
    """Compile the kernels now, so that no later run has to.

    Everything takes a few minutes the first time. To prepare less, name what you use:

    \b
    predictor  Predictor, as in predict and watch
    records    the same for events with times or other fields
    contexts   SuffixTreePredictor
    markov     MarkovPredictor, and the judging of whole sessions
    oom        OOMPredictor, OOM and fit_oom
    numbers    forecasts, regression, and alarms on numbers
    logs       the templates of raw log lines
    counts     SNMLClassifier, SuffixTree, nml_codelength and regret
    """
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "the kernels could not be kept")
        for use in uses or USES:
            try:
                compile_kernels(use)
            except RuntimeWarning as warning:
                raise click.ClickException(str(warning)) from None
            click.echo(f"{use}: ready")
