"""Replacements for the parts of kafka-python that have a fault and no option. Importing this module installs them.

It inflates a batch to any size, and when it fails on one it says neither where that is nor how to pass it. Here a bad
batch costs only itself.

When a poll's timeout cuts the joining of a group short, it may forget the join, and own nothing. If the join ends
before the next poll, it throws the answer away and joins anew, which on a slow link never ends.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import pyarrow as pa
from kafka import errors
from kafka.consumer import group
from kafka.record import default_records, memory_records

MAX_BATCH_BYTES = 128 << 20


class Unreadable(bytes):
    """The value of the record that stands for the rest of a bad batch. It holds the cause."""


class _Batch(default_records.DefaultRecordBatch):  # type: ignore[misc]
    def validate_crc(self) -> bool:
        """Left to `__iter__`."""
        return True

    def __iter__(self) -> Iterator[Any]:
        read = self.base_offset - 1
        try:
            if not super().validate_crc():
                raise errors.CorruptRecordError("its checksum is wrong")
            for record in iter(super().__iter__().__next__, None):
                read = record.offset
                yield record
        except (errors.UnsupportedCodecError, MemoryError):
            raise  # this process is at fault, and another may read it
        except Exception as error:
            if read < self.last_offset:
                cause = f"Kafka's offsets {read + 1} to {self.last_offset} cannot be read: {error}"
                value = Unreadable(cause.encode(errors="replace"))
                yield default_records.DefaultRecord(0, self.last_offset, self.max_timestamp, 0, None, value, [])


def _inflate(codec: str, payload: bytes) -> bytes:
    plain = bytearray()
    with pa.input_stream(pa.py_buffer(payload), compression=codec) as stream:
        while chunk := stream.read(1 << 20):
            plain += chunk
            if len(plain) > MAX_BATCH_BYTES:
                raise ValueError(f"their batch is over {MAX_BATCH_BYTES >> 20} MiB, uncompressed")
    return bytes(plain)


class _Coordinator(group.ConsumerCoordinator):  # type: ignore[misc]
    _joined: tuple[object, bytes] = (None, b"")
    """The generation and assignment of a join that no poll has taken up."""

    def need_rejoin(self) -> bool:
        return bool(self.rejoining or super().need_rejoin())

    async def _do_join_and_sync_async(self) -> bytes:
        if self._joined[0] is not self._generation:
            assignment = await super()._do_join_and_sync_async()
            self._joined = (self._generation, assignment)
        return self._joined[1]

    async def _on_join_complete_async(self, *joined: Any) -> None:
        self._joined = (None, b"")
        await super()._on_join_complete_async(*joined)


group.ConsumerCoordinator = _Coordinator
memory_records.DefaultRecordBatch = _Batch
# Snappy needs no limit: it cannot shrink anything to less than a twenty-second.
for _codec in ("gzip", "lz4", "zstd"):
    setattr(default_records, f"{_codec}_decode", partial(_inflate, _codec))
