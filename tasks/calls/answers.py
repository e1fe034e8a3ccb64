"""Call a generator's `send` and `read` with size and time limits. Either may be a plug-in's code."""

import contextvars
import threading
from concurrent.futures import Future, wait
from contextlib import closing
from dataclasses import replace

from ...schemas.errors import InvalidInputError, get_first_line
from ...schemas.reasons import SkipCode
from ...schemas.settings import IngestSettings
from ...schemas.vision import get_size
from ..generators import BUILT_IN, CallError, Generator, Refused, Reply, Request, Transient
from ..generators.base import NotAnApiReplyError
from ..generators.payloads import MAX_REPLY_BYTES, MAX_REPLY_MEGABYTES, is_html
from ..ingest.decode import decode_image
from ..ingest.fetch import Fetcher

MAX_MEGAPIXELS = 70
MIN_SIDE = 128


def send_request(generator: Generator, request: Request) -> bytes:
    """Return an answer of at most MAX_REPLY_BYTES, or raise a CallError."""
    settings = generator.settings
    is_remote_plugin = settings.generator not in BUILT_IN and (generator.max_price or settings.endpoint)
    answer = _send_with_deadline(generator, request) if is_remote_plugin else generator.send(request)
    answer = bytes(memoryview(answer))  # TypeError unless it is bytes-like
    if len(answer) > MAX_REPLY_BYTES:
        raise CallError(f"the reply is larger than {MAX_REPLY_MEGABYTES} MB", maybe_billed=True)
    return answer


def read_answer(generator: Generator, answer: bytes) -> Reply:
    """Return a reply with a decodable `image` or else a `reason`. Raise a CallError if `answer` concerns no job.

    A returned reply with an `image_url` and no `image` means that the download failed.
    """
    reply = _parse_answer(generator, answer)
    if reply.image is None and reply.image_url:
        return _download_image(reply, reply.image_url, generator.settings.ingest)
    if reply.image is not None:
        try:
            _validate_image(reply.image)
            return reply
        except InvalidInputError as error:
            if reply.image == answer and answer[:2048].isascii() and not is_html(answer):
                raise NotAnApiReplyError("text, not an image file") from None
            reply = replace(reply, image=None, image_url=None, reason=f"undecodable image: {error}")
    if is_html(answer) and not reply.refused:
        raise NotAnApiReplyError("an HTML page")
    return replace(reply, reason=reply.reason or "the reply held no image")


def _send_with_deadline(generator: Generator, request: Request) -> bytes:
    """A plug-in's connection cannot be closed from here, so its thread is abandoned at the deadline."""
    future: Future[bytes] = Future()

    def run_send() -> None:
        try:
            future.set_result(generator.send(request))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run_send, daemon=True, context=contextvars.copy_context()).start()
    timeout_seconds = generator.settings.service.timeout_seconds
    if not wait([future], timeout_seconds).done:
        raise Transient(f"the call timed out (service.timeout_seconds is {timeout_seconds:g})", maybe_billed=True)
    return future.result()


def _parse_answer(generator: Generator, answer: bytes) -> Reply:
    try:
        reply = generator.read(answer)
        return replace(reply, image=None if reply.image is None else bytes(memoryview(reply.image)))
    except Refused as refusal:
        return Reply(None, None, str(refusal), refused=True)
    except CallError, MemoryError:
        raise
    except Exception as error:  # a saved reply must not crash every later run
        return Reply(None, None, f"unreadable reply: {get_first_line(error)}")


def _download_image(reply: Reply, url: str, limits: IngestSettings) -> Reply:
    limits = limits.model_copy(update={"max_megabytes": MAX_REPLY_MEGABYTES})
    try:
        with closing(Fetcher(limits)) as fetcher:
            image = fetcher.download_url(url)
        _validate_image(image)
    except InvalidInputError as error:
        return replace(reply, reason=f"the image URL could not be fetched: {error}")
    return replace(reply, image=image)


def _validate_image(image: bytes) -> None:
    width, height = get_size(decode_image(image, MAX_MEGAPIXELS))
    if min(width, height) < max(MIN_SIDE, max(width, height) / 4):
        raise InvalidInputError(SkipCode.INVALID_IMAGE, f"{width} x {height} is no photograph")
