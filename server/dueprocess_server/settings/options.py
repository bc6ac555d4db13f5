"""Command-line options and environment variables, made from the fields of a settings model."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, get_origin

import click
from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo

from dueprocess_schemas.errors import InputError

Decorator = Callable[[Callable[..., None]], Callable[..., None]]


class _Items(click.types.StringParamType):
    """In a variable, the items of a list are separated by commas."""

    envvar_list_splitter = ","


class _Lines(click.types.StringParamType):
    """Regular expressions hold commas, so these take a line each."""

    envvar_list_splitter = "\n"


def option_group(name: str, make: Callable[..., Any], options: Sequence[Decorator]) -> Decorator:
    """Add options to a command, and pass it what `make` makes of them as the one argument `name`."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def grouped(**given: Any) -> None:
            made = make(**{each: given.pop(each) for each in names})
            command(**{name: made}, **given)

        for option in reversed(options):
            option(grouped)
        names = [each.name for each in vars(grouped)["__click_params__"][-len(options) :]]
        return grouped

    return decorate


def given_options(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value not in (None, "", ())}


def settings_options(model: type[BaseModel]) -> Decorator:
    """Give a command an option for each field, and pass it the validated model as `settings`."""
    options = [_option(name, field) for name, field in model.model_fields.items()]
    return option_group("settings", functools.partial(_validate, model), options)


def _option(name: str, field: FieldInfo) -> Decorator:
    extra: dict[str, Any] = {"metavar": name.rpartition("_")[2].upper()}
    if get_origin(field.annotation) is list:
        extra |= {"multiple": True, "type": _Lines() if name.endswith("pattern") else _Items()}
    elif field.annotation is bool:
        extra = {"is_flag": True, "default": None}
    default = field.default
    if default and isinstance(default, list):
        default = f"all of {', '.join(default)}"
    text = f"{field.description} Default: {default}." if default else field.description
    return click.option(_flag(name), name, envvar=f"DUEPROCESS_{name.upper()}", help=text, **extra)


def _validate(model: type[BaseModel], /, **options: Any) -> BaseModel:
    given = {name: value for name, value in options.items() if value not in (None, ())}
    for name, value in given.items():
        if isinstance(value, tuple):
            given[name] = [item.strip() for item in value if item.strip()]
    try:
        return model(**given)
    except ValidationError as error:
        # The values are left out: some are secrets.
        problems = (
            f"{_flag(str(each['loc'][0]))}: {each['msg']}" if each["loc"] else each["msg"] for each in error.errors()
        )
        raise InputError("; ".join(problems)) from None


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
