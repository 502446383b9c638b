"""The protobuf frame of the long connection, as strict about its required fields as proto2 is."""

import io
from dataclasses import dataclass, field


@dataclass
class Frame:
    sequence: int
    log: int
    service: int
    method: int  # 0 is control, 1 is data.
    headers: dict[str, str] = field(default_factory=dict)
    payload: bytes = b""

    def encode(self) -> bytes:
        numbers = enumerate((self.sequence, self.log, self.service, self.method), 1)
        out = b"".join(bytes([tag * 8]) + _number(value) for tag, value in numbers)
        for key, value in self.headers.items():
            out += _sized(5, _sized(1, key.encode()) + _sized(2, value.encode()))
        return out + _sized(8, self.payload)

    @classmethod
    def decode(cls, data: bytes) -> "Frame":
        numbers, strings = _fields(data)
        if missing := {1, 2, 3, 4} - numbers.keys():
            raise ValueError(f"The frame lacks the required fields {sorted(missing)}.")
        pairs = [_fields(header)[1] for header in strings.get(5, [])]
        headers = {pair[1][0].decode(): pair[2][0].decode() for pair in pairs}
        return cls(numbers[1], numbers[2], numbers[3], numbers[4], headers, b"".join(strings.get(8, [])))


def _number(value: int) -> bytes:
    groups = [value >> shift & 127 for shift in range(0, max(value.bit_length(), 1), 7)]
    return bytes([*(group + 128 for group in groups[:-1]), groups[-1]])


def _sized(tag: int, value: bytes) -> bytes:
    return bytes([tag * 8 + 2]) + _number(len(value)) + value


def _fields(data: bytes) -> tuple[dict[int, int], dict[int, list[bytes]]]:
    stream = io.BytesIO(data)
    numbers: dict[int, int] = {}
    strings: dict[int, list[bytes]] = {}

    def number() -> int:
        [byte] = stream.read(1)
        return byte if byte < 128 else byte - 128 + 128 * number()

    while stream.tell() < len(data):
        tag, kind = divmod(number(), 8)
        if kind == 2:
            strings.setdefault(tag, []).append(stream.read(number()))
        else:
            numbers[tag] = number()
    return numbers, strings
