"""What the model clients' instrumentations have in common."""

from collections.abc import Callable
from typing import Any

from dueprocess._libraries.tracer import Provider, client_should_record


def instrument_client(instrumentor: type[Any], is_model_call: Callable[[str], bool] = lambda name: True) -> None:
    """Instrumentors are singletons. A second instance leaves the first to the host, to use before or after us."""
    object.__new__(instrumentor).instrument(
        tracer_provider=Provider(lambda name: is_model_call(name) and client_should_record()),
        raise_exception_on_conflict=True,
    )
