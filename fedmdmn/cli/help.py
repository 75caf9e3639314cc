"""A command's `--help`, as plain text."""

from typing import Any, get_type_hints

from typer.core import TyperArgument, TyperCommand


class PlainCommand(TyperCommand):
    """Typer 0.20 escapes brackets though it reads no markup, and loses an argument's help."""

    def get_help(self, ctx: Any) -> str:
        hints = get_type_hints(self.callback, include_extras=True)
        for parameter in self.params:
            if isinstance(parameter, TyperArgument):
                parameter.help = hints[str(parameter.name)].__metadata__[0].help
        return super().get_help(ctx).replace("\\[", "[")

    def format_arguments(self, ctx: Any, formatter: Any) -> None:
        """Typer lists them itself, so Click 8.5 must not."""
