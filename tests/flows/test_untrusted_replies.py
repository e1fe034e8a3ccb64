"""The recorded cost of a call, the limits on a reply, and the encodings of a paid image."""

import base64
import gzip
import json
import math
import sys
import threading
import types

import pytest
from support.photos import draw_street
from support.replies import rewrite_calls
from support.server import SIGN_IN_PAGE, LocalServer, pad_body, stream_body_slowly
from support.services import KEY, encode_base64

import inshuman
from inshuman.schemas.errors import PartialResultError, UsageError
from inshuman.tasks.generators import Generator, Reply

OPENAI_MODEL = "gpt-image-2.6-sunburst"
GEMINI_RESERVATION_USD = 0.189152
OPENAI_RESERVATION_USD = 0.29376
ALLOW_LOOPBACK = {"allow_hosts": ["127.0.0.1"], "retries": 0}
NESTED_JSON = b'{"a":' * 200_000 + b"1" + b"}" * 200_000
IMAGE_BASE64 = encode_base64(draw_street(0, (192, 144)))
"""Small, so that the gates take little time on it."""
IMAGE = base64.b64decode(IMAGE_BASE64)


@pytest.fixture
def options(options, inputs):
    return options | {"people": inputs.people / "p0.png"}


@pytest.fixture
def image_host():
    """Serves IMAGE with the next of `statuses`, then with 200."""

    def respond(request):
        server.request_headers.append(str(request.headers))
        return next(server.statuses, 200), IMAGE

    with LocalServer(respond) as server:
        server.request_headers = []
        server.statuses = iter(())
        server.image_url = f"{server.url}/image.png?signature=secret"
        yield server


@pytest.fixture
def build_with_plugin(options, tmp_path, monkeypatch):
    """Builds with an installed generator whose class has the given members."""
    metadata_directory = tmp_path / "stub-1.dist-info"
    metadata_directory.mkdir()
    (metadata_directory / "METADATA").write_text("Name: stub\nVersion: 1\n")
    (metadata_directory / "entry_points.txt").write_text("[inshuman.generators]\nstub = stub_generator:Stub\n")
    monkeypatch.syspath_prepend(tmp_path)
    module = types.ModuleType("stub_generator")
    monkeypatch.setitem(sys.modules, "stub_generator", module)

    def build(members, **changes):
        module.Stub = type("Stub", (Generator,), {"price": 0.02, "send": lambda *_: b"answer"} | members)
        return inshuman.build(**options | {"generator": "stub", "budget": 10} | changes)

    return build


def replace_fields(**fields):
    return lambda reply: reply | fields


def make_candidates(part):
    return [{"content": {"parts": [part]}, "finishReason": "STOP"}]


def count_composites(store):
    return len(list(store.glob("records/composites/*")))


@pytest.mark.parametrize(("price", "expected_usd"), [(0.05, 0.23602), (None, 0.23602), (0.5, 0.5)])
def test_an_openai_call_costs_the_higher_of_its_usage_and_the_price(openai, price, expected_usd):
    assert openai.build("NO_IMAGE", model=OPENAI_MODEL, price=price).spent_usd == pytest.approx(expected_usd)


def test_a_low_price_does_not_let_concurrent_calls_exceed_the_budget(openai):
    openai.build(*["NO_IMAGE"] * 3, model=OPENAI_MODEL, price=0.05, budget=0.5, scenes_per_person=3)
    assert len(openai.bills) == 1


def test_a_gemini_call_costs_its_usage_despite_a_lower_price(gemini):
    assert gemini.build("undecodable", price=0.01).spent_usd == pytest.approx(gemini.usd)


def test_an_openai_model_gets_an_explicit_quality_and_a_size_that_it_takes(openai):
    openai.build("blocked", model="gpt-image-1.5")
    assert openai.forms[0]["quality"] == "medium"
    assert openai.forms[0]["size"] == "1536x1024"


def test_a_self_hosted_server_gets_a_negative_prompt_and_a_new_seed_for_each_attempt(openai):
    openai.build("NO_IMAGE", "blocked", attempts=2)
    assert [form["negative_prompt"] for form in openai.forms] == [" ", " "]
    assert len({int(form["seed"]) for form in openai.forms}) == 2


def test_a_gateway_that_rejects_the_self_hosted_fields_is_called_without_them(openai):
    openai.unknown_fields = {"seed", "negative_prompt", "true_cfg_scale"}
    assert openai.build("NO_IMAGE").calls == 1


@pytest.mark.parametrize("token_count", [-1000, 1, 10**12, math.nan, None, "many"])
def test_implausible_usage_counts_at_the_reservation(gemini, openai, token_count):
    gemini_usage = {"promptTokenCount": token_count, "candidatesTokenCount": token_count}
    gemini_result = gemini.build(replace_fields(candidates=[], usageMetadata=gemini_usage))
    assert gemini_result.spent_usd == pytest.approx(GEMINI_RESERVATION_USD)
    openai_usage = {"input_tokens": 3200, "output_tokens": token_count}
    openai_result = openai.build(replace_fields(data=[], usage=openai_usage), model=OPENAI_MODEL)
    assert openai_result.spent_usd == pytest.approx(OPENAI_RESERVATION_USD)


def test_a_null_token_count_does_not_discard_the_image(gemini, store):
    candidates = make_candidates({"inlineData": {"data": IMAGE_BASE64}})
    gemini.build(replace_fields(candidates=candidates, usageMetadata={"thoughtsTokenCount": None}))
    assert count_composites(store) == 1


@pytest.mark.parametrize("usd", [-1, 2e6, math.nan, None])
def test_a_plugins_implausible_cost_counts_at_the_reservation(build_with_plugin, usd):
    members = {"read": lambda *_: Reply(None, usd, "no image")}
    assert build_with_plugin(members).spent_usd == 0.02
    assert build_with_plugin(members).store_spent_usd == 0.02


def test_a_plugins_price_of_nan_is_refused(build_with_plugin):
    with pytest.raises(UsageError, match="price nan"):
        build_with_plugin({"price": math.nan})


@pytest.mark.parametrize("usd", [math.nan, -3.0, 2e6])
def test_an_implausible_amount_that_the_first_release_recorded_does_not_block_further_calls(
    gemini, store, monkeypatch, usd
):
    gemini.build("NO_IMAGE")
    with monkeypatch.context() as patch:  # the first release kept no total, and an exact total cannot hold NaN
        patch.setattr("inshuman.storage.records._TotalCost.add_record", lambda *_: None)
        rewrite_calls(store, usd=usd)
    result = gemini.build("blocked", scenes_per_person=2)
    assert result.store_spent_usd == pytest.approx(0.25 + 0.0024)


def test_deeply_nested_json_crashes_neither_this_build_nor_the_next(gemini):
    assert "unreadable" in gemini.build(lambda _: NESTED_JSON).lost[0].reason
    assert gemini.build().calls == 0


def test_a_plugin_whose_read_raises_crashes_neither_this_build_nor_the_next(build_with_plugin):
    members = {"send": lambda *_: NESTED_JSON, "read": lambda _, answer: json.loads(answer)}
    assert "unreadable" in build_with_plugin(members).lost[0].reason
    assert build_with_plugin(members).calls == 0


def test_a_slow_reply_times_out_and_counts_at_the_reservation(gemini):
    with pytest.raises(PartialResultError, match="timed out") as raised:
        gemini.build(stream_body_slowly, service={"timeout_seconds": 0.5, "retries": 0})
    assert raised.value.result.spent_usd == pytest.approx(GEMINI_RESERVATION_USD)


def test_a_plugins_call_times_out(build_with_plugin):
    released = threading.Event()
    with pytest.raises(PartialResultError, match="timed out"):
        build_with_plugin({"send": lambda *_: bytes(released.wait(8))}, service={"timeout_seconds": 0.1, "retries": 0})
    released.set()


@pytest.mark.parametrize("encoding", ["identity", "gzip"])
def test_an_oversized_reply_is_not_kept(gemini, store, encoding):
    chunks = pad_body({"candidates": []}, 65)
    body = gzip.compress(b"".join(chunks), 1) if encoding == "gzip" else chunks
    server = LocalServer(lambda _: (200, body, {"content-encoding": encoding}))
    with server, pytest.raises(PartialResultError, match="larger than 64 MB"):
        gemini.build(endpoint=server.url)
    assert list(store.glob("records/replies/*")) == []


def test_a_plugins_oversized_reply_is_not_kept(build_with_plugin, store):
    with pytest.raises(PartialResultError, match="larger than 64 MB"):
        build_with_plugin({"send": lambda *_: bytes(65 * 2**20)})
    assert list(store.glob("records/replies/*")) == []


def test_a_plugins_replies_without_an_image_or_a_reason_stop_the_build(build_with_plugin):
    with pytest.raises(PartialResultError, match="2 calls in a row gave no accepted pair"):
        build_with_plugin({"read": lambda *_: Reply(None, 0.02)}, attempts=2, service={"max_failures_in_a_row": 2})


def test_openai_images_are_read_in_every_form(openai, image_host, store):
    data_url = f"data:image/png;base64,{IMAGE_BASE64}"
    markdown = f"Done: ![result]({image_host.image_url})"
    replies = [{"data": [{"url": image_host.image_url}]}, {"data": [{"b64_json": data_url}]}]
    replies.append({"choices": [{"message": {"content": markdown}}]})
    openai.build(*(lambda _, reply=reply: reply for reply in replies), scenes_per_person=3, ingest=ALLOW_LOOPBACK)
    assert count_composites(store) == 3
    assert KEY not in "".join(image_host.request_headers)


def test_gemini_images_are_read_in_every_form(gemini, store):
    data_url = f"data:image/png;base64,{IMAGE_BASE64}"
    parts = [{"inlineData": {"data": data_url}}, {"text": f"![image]({data_url})"}]
    gemini.build(*(replace_fields(candidates=make_candidates(part)) for part in parts), scenes_per_person=2)
    assert count_composites(store) == 2


def test_an_image_url_follows_the_address_rules_and_is_retried_without_a_new_call(openai, image_host, store):
    (lost,) = openai.build(replace_fields(data=[{"url": image_host.image_url}])).lost
    assert "ingest.allow_hosts" in lost.reason
    assert image_host.paths == []
    image_host.statuses = iter([503])
    assert openai.build(attempts=2, ingest=ALLOW_LOOPBACK).calls == 0
    openai.build(ingest=ALLOW_LOOPBACK)
    assert count_composites(store) == 1
    assert len(openai.bills) == 1


def test_a_failed_download_recorded_without_its_flag_still_defers_the_next_attempt(openai, image_host, store):
    openai.build(replace_fields(data=[{"url": image_host.image_url}]))
    rewrite_calls(store, download_failed=False)
    assert openai.build(attempts=2).calls == 0


def test_a_reply_that_the_first_release_could_not_read_becomes_a_composite(openai, store):
    openai.build("NO_IMAGE")
    rewrite_calls(store, reply=json.dumps({"data": [{"b64_json": f"data:image/png;base64,{IMAGE_BASE64}"}]}).encode())
    result = openai.build()
    assert count_composites(store) == 1
    assert result.store_spent_usd == pytest.approx(openai.usd)


@pytest.mark.parametrize(
    ("name", "body"), [("gemini", SIGN_IN_PAGE), ("gemini", b""), ("openai", b'{"login_required": true}')]
)
def test_a_200_that_is_no_api_reply_stops_the_build_immediately_and_consumes_no_attempt(request, name, body):
    server = request.getfixturevalue(name)
    with pytest.raises(PartialResultError, match="no API reply") as raised:
        server.build(lambda _: body, scenes_per_person=3, concurrency=1)
    assert len(server.events) == 1
    assert raised.value.result.remaining_calls == 3


def test_a_plugins_sign_in_page_stops_the_build_and_consumes_no_attempt(build_with_plugin):
    with pytest.raises(PartialResultError, match="no API reply") as raised:
        build_with_plugin({"send": lambda *_: SIGN_IN_PAGE})
    assert raised.value.result.remaining_calls == 1


@pytest.mark.parametrize(("last_event", "expected_calls"), [("NO_IMAGE", 1), ("blocked", 0)])
def test_a_sign_in_page_that_the_first_release_recorded_frees_its_match_unless_a_retry_settled_it(
    gemini, store, last_event, expected_calls
):
    gemini.build("NO_IMAGE", last_event, attempts=2)
    rewrite_calls(store, reply=SIGN_IN_PAGE)
    assert gemini.build("blocked", attempts=2).calls == expected_calls
