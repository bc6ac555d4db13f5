"""OTLP on the wire: decoding what a sender or a topic holds, and cutting it to the sizes that a stream takes."""

from dueprocess_collector.otlp.decoding import Batch, Encoding, decode
from dueprocess_collector.otlp.signals import Request, Signal
from dueprocess_collector.otlp.sizing import MAX_PIECE_BYTES, MAX_SPAN_BYTES, shrink, split

__all__ = ["MAX_PIECE_BYTES", "MAX_SPAN_BYTES", "Batch", "Encoding", "Request", "Signal", "decode", "shrink", "split"]
