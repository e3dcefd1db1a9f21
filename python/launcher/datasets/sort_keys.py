"""An encoding whose byte order is the order of its keys in Python. No key's encoding is the start of another's."""

import datetime
import math
import numbers
import struct
from decimal import Decimal
from fractions import Fraction
from typing import Any

from .keys import BadKeyError, since_epoch

# The kinds that Python cannot compare with each other are in this order.
_END, _NONE, _NUMBER, _TEXT, _BYTES, _TIME, _SEQUENCE = (bytes([tag]) for tag in range(7))
_SIGN_BIT = 1 << 63
_ALL_BITS = (1 << 64) - 1
_INVERSE = bytes(reversed(range(256)))
_MICROSECOND = datetime.timedelta(microseconds=1)


def encode(key: object, reverse: bool) -> bytes:
    """The result is in hexadecimal, so that it holds no tab."""
    encoded = _encode(key)
    return (encoded.translate(_INVERSE) if reverse else encoded).hex().encode()


def _encode(key: Any) -> bytes:
    if isinstance(key, str):
        return _TEXT + _terminated(key.encode(errors="surrogatepass"))
    if isinstance(key, int | float | Decimal | numbers.Real):
        return _NUMBER + _encode_number(key)
    if isinstance(key, tuple | list):
        return _SEQUENCE + b"".join([_encode(part) for part in key]) + _END
    if key is None:
        return _NONE
    if isinstance(key, bytes):
        return _BYTES + _terminated(key)
    if isinstance(key, datetime.datetime):
        return _TIME + _encode_span(since_epoch(key))
    if isinstance(key, datetime.date):
        return _encode(datetime.datetime.combine(key, datetime.time()))
    if isinstance(key, datetime.timedelta):
        return _TIME + _encode_span(key)
    raise BadKeyError(
        f"a {type(key).__name__} cannot be a key to sort by; "
        "use None, a number, a str, bytes, a date, a datetime, a timedelta, or a tuple of those"
    )


def _terminated(data: bytes) -> bytes:
    return data.replace(b"\0", b"\0\xff") + b"\0\0"


def _encode_span(span: datetime.timedelta) -> bytes:
    # The times of pandas have nanoseconds too.
    return _encode_number(span // _MICROSECOND * 1000 + getattr(span, "nanoseconds", 0))


def _encode_number(number: Any) -> bytes:
    """A number is its nearest float, and then what is left over, again and again. So all types share one order."""
    if isinstance(number, numbers.Integral):
        number = int(number)
    try:
        nearest = float(number)
    except OverflowError:
        nearest = math.inf
    if math.isnan(nearest) or (math.isinf(nearest) and nearest != number):
        raise BadKeyError("NaN, or a number beyond the range of a float, cannot be a key to sort by; filter it out")
    # Adding zero turns -0.0 into 0.0.
    (bits,) = struct.unpack(">Q", struct.pack(">d", nearest + 0.0))
    encoded = struct.pack(">Q", bits ^ (_ALL_BITS if bits & _SIGN_BIT else _SIGN_BIT))
    rest = 0 if nearest == number else Fraction(*number.as_integer_ratio()) - Fraction(nearest)
    if float(rest) == 0:
        return encoded + b"\1"
    return encoded + (b"\0" if rest < 0 else b"\2") + _encode_number(rest)
