"""From an error or a signal to a message and an exit status."""

import signal
from typing import Any, NoReturn

import click

from confrun.errors import InputError, RunError, printable

INPUT_AT_FAULT = 2
OTHER_FAILURE = 1

_KEPT = "Finished work is kept: the same command goes on from there."


class ReportingGroup(click.Group):
    """Commands in the order of their use, whose expected failures show no traceback."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        # A queue's SIGTERM takes the path of Ctrl-C, which ends the workers and frees the lock.
        before = signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            return super().invoke(ctx)
        except InputError as error:
            _fail(f"Error: {error}", INPUT_AT_FAULT)
        except BrokenPipeError:
            raise  # click ends quietly when the reader of a pipe has gone
        except (RunError, OSError) as error:
            _fail(f"Error: {error}", OTHER_FAILURE)
        except MemoryError:
            _fail(f"Error: out of memory. Try a smaller --jobs. {_KEPT}", OTHER_FAILURE)
        except KeyboardInterrupt:
            _fail(f"Interrupted. {_KEPT}", OTHER_FAILURE)
        finally:
            signal.signal(signal.SIGTERM, before)


def _fail(message: str, status: int) -> NoReturn:
    click.echo(printable(message), err=True)
    raise SystemExit(status)
