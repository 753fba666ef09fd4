"""The `hpo` command. Each subcommand is a module, which is imported only when it is called."""

from __future__ import annotations

import errno
import importlib
from typing import Any

import click

from hpo_mongo import __version__
from hpo_mongo.analysis.text import block
from hpo_mongo.exceptions import HpoError

_COMMANDS = (
    *("status", "trials", "show", "best", "dashboard", "report"),
    *("pause", "resume", "cancel", "requeue", "delete"),
    *("export", "import", "dump", "restore", "mongod"),
)
_MODULES = {"import": "import_", "resume": "pause"}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module = importlib.import_module(f"{__name__}.{_MODULES.get(cmd_name, cmd_name)}")
        return next(it for it in vars(module).values() if isinstance(it, click.Command) and it.name == cmd_name)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (HpoError, OSError) as error:
            if getattr(error, "errno", None) == errno.EPIPE:
                raise  # click ends quietly, as `hpo export | head` needs
            raise click.ClickException(block(error)) from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__)
def main() -> None:
    """See and run searches from outside. Give --mongo and --exp-key after the subcommand."""
