"""Encodes and decodes the exception that a call raised."""

from contextlib import suppress
from types import WrapperDescriptorType

from .budget import DecodeBudget
from .classes import full_name
from .decoder import Decoder, run_decoder
from .encoder import encode
from .form import DecodeError, Json
from .introspection import class_attribute, inherits
from .opaque import Opaque

_MAX_FRAMES = 20
_HOLE = "\0playhead\0"


def encode_error(error: BaseException) -> Json:
    """Return an exception's encoded "value", and its type, message and traceback for display."""
    return {
        "type": full_name(type(error)),
        "message": _message(error),
        "traceback": _traceback(error),
        "value": encode(error),
    }


def decode_error(data: Json, *, imports: bool) -> BaseException:
    """Rebuild an exception, with placeholders for the attributes that cannot be rebuilt."""
    if type(data) is not dict or "value" not in data:
        raise DecodeError("A recorded error is malformed: it has no value. Record the run again.")
    error: BaseException = run_decoder(
        lambda: Decoder(imports, strict=False, strict_root=True).value(data["value"])
    )
    if not inherits(type(error), BaseException):
        raise DecodeError("A recorded error does not decode to an exception. Record the run again.")
    if type(message := data.get("message")) is str:
        _restore_message(error, message, DecodeBudget(trusted=imports))
    return error


def _message(error: BaseException) -> str:
    try:
        return str.__str__(str(error))
    except Exception:
        return "<exception str() failed>"


def _traceback(error: BaseException) -> str:
    places = []
    entry = vars(BaseException)["__traceback__"].__get__(error)
    while entry is not None:
        code = entry.tb_frame.f_code
        places.append(f'  File "{code.co_filename}", line {entry.tb_lineno}, in {code.co_name}')
        entry = entry.tb_next
    if len(places) > _MAX_FRAMES:
        places[:-_MAX_FRAMES] = [f"  ... {len(places) - _MAX_FRAMES} earlier frames"]
    return "\n".join(places)


def _restore_message(error: BaseException, message: str, budget: DecodeBudget) -> None:
    """Give each `Opaque` in `error.args` the text that makes `str(error)` equal `message`.

    Agents put `str(error)` into prompts, so it has to be exactly as recorded.
    """
    holes = [arg for arg in vars(BaseException)["args"].__get__(error) if type(arg) is Opaque]
    if not holes or type(class_attribute(type(error), "__str__")) is not WrapperDescriptorType:
        return
    budget.check_whole([error])
    for hole in holes:
        hole._text = _HOLE
    texts = _fill(_message(error).split(_HOLE), message)
    for index, hole in enumerate(holes):
        hole._text = texts[index] if len(texts) == len(holes) else None


def _fill(fixed: list[str], message: str) -> list[str]:
    """Return the texts between the `fixed` parts of a message, or [] if it lacks those parts."""
    with suppress(ValueError):
        first, *middle, last = fixed
        if message.startswith(first) and message.endswith(last):
            rest, texts = message.removeprefix(first).removesuffix(last), []
            for part in middle:
                text, rest = rest.split(part, 1)
                texts.append(text)
            return [*texts, rest]
    return []
