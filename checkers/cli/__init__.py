"""The `fencepost` command. Each command is a module here, and imports what it needs only when it runs."""

import importlib
import sys
from collections.abc import Callable
from functools import wraps
from typing import Annotated

import typer

from checkers.cli.check import with_ray_address
from checkers.cli.console import forgive_streams, reporting
from checkers.cli.tuning import tune_numpy, tune_process

COMMANDS = ("list", "check", "mutate", "explore", "replay", "show", "step", "serve", "conform", "validate")

app = typer.Typer(
    help="State machines as tables: check them, run them, and hold real code against them.\n\n"
    "Exit status: 0 holds, 1 violated, 2 bad usage, spec or input, 3 inconclusive.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _tell_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"fencepost {version('fencepost')}")
        raise typer.Exit


@app.callback()
def _before_a_command(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", callback=_tell_version, help="Show the version.")] = False,
) -> None:
    if context.invoked_subcommand in ("check", "mutate"):
        tune_numpy()


def _guarded(command: Callable[..., None]) -> Callable[..., None]:
    """Only a command's verdict may set the exit status, so a user's code must not leave by itself."""

    @wraps(command)
    def run(**options: object) -> None:
        try:
            command(**options)
        except (Exception, KeyboardInterrupt):
            raise
        except BaseException as error:
            from checkers.core.evidence import blame
            from fsm import FencepostError

            raise FencepostError(blame(error)) from error

    return run


for _name in COMMANDS:
    _command = importlib.import_module(f"{__name__}.{_name}").command
    app.command(_name)(_guarded(_command if _name in ("step", "serve") else reporting()(_command)))


def main() -> None:
    """Run the command line. Status 1 means a violation, so no error may leave by Python's default exit."""
    tune_process()
    forgive_streams()
    try:
        app(with_ray_address(sys.argv[1:]))
    except SystemExit as stop:
        # Typer leaves with 130 on Ctrl-C, and with 1 on a broken pipe.
        sys.exit(3 if stop.code == 130 else 2 if isinstance(stop.__context__, BrokenPipeError) else stop.code)
    except Exception as error:
        import traceback

        from fsm import FencepostError
        from fsm.values import printable

        expected = isinstance(error, FencepostError | OSError)
        message = f"fencepost: {error}" if expected else traceback.format_exc()
        print("\n".join(map(printable, message.split("\n"))), file=sys.stderr)
        sys.exit(2)
