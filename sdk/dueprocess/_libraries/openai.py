"""The OpenAI client, through OpenInference."""

from openinference.instrumentation.openai import OpenAIInstrumentor

from dueprocess._libraries.tracer import instrument_client

# Every request gets a span, named for its response type. Embeddings, files and the like are not a conversation.
instrument_client(OpenAIInstrumentor, lambda name: name in ("ChatCompletion", "Completion", "Response"))
