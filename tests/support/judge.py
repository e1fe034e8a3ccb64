"""A fake vision model behind OpenAI's chat completions. It enforces strict structured output."""

import base64
import json

from .server import LocalServer
from .services import KEY, decode_upload, make_openai_error


class FakeJudge(LocalServer):
    """`script` yields, for each request, a fault's name, the marks that are not 5, or a function
    from the normal reply to the body that is sent instead."""

    usd = (2500 * 2 + 100 * 10) / 1e6

    def __init__(self):
        super().__init__()
        self.script = iter(())
        self.takes_temperature = True
        self.questions = []
        self.violations = []
        self.store_values = []
        self.takes_store = True

    def respond(self, request):
        if request.headers["authorization"] != f"Bearer {KEY}":
            return make_openai_error(401, "invalid_api_key", f"Incorrect API key: {request.headers['authorization']}")
        body = json.loads(request.body)
        if "temperature" in body and not self.takes_temperature:
            return make_openai_error(400, "unsupported_value", "'temperature' does not support 0 with this model.")
        if "store" in body and not self.takes_store:
            return make_openai_error(400, None, 'Unknown name "store": Cannot find field.')
        self.store_values.append(body.get("store"))
        try:
            criteria = self.parse_criteria(request.path, body)
        except (AssertionError, KeyError, ValueError) as error:
            self.violations.append(repr(error))
            return make_openai_error(400, None, repr(error))
        event = next(self.script, {})
        if event == "500":
            return 500, {"detail": "Internal error"}
        self.questions.append(criteria)
        transform, event = (event, {}) if callable(event) else (dict, event)
        if isinstance(event, dict):
            content = json.dumps({"reason": "A <b>remark</b>."} | dict.fromkeys(criteria, 5) | event)
        else:
            content = {"prose": "It looks fine.", "truncated": '{"reason": "The', "refusal": None}[event]
        message = {"role": "assistant", "content": content, "refusal": None if content else "I cannot help."}
        usage = {"prompt_tokens": 2500, "completion_tokens": 100}
        return 200, transform({"choices": [{"message": message}], "usage": usage})

    def parse_criteria(self, path, body):
        assert path == "/v1/chat/completions"
        assert body["model"] == "seer"
        assert set(body) - {"temperature", "store"} == {"model", "messages", "response_format", "max_completion_tokens"}
        ((text, *image_parts),) = (message["content"] for message in body["messages"])
        assert text["type"] == "text"
        assert len(image_parts) == 3
        for image_part in image_parts:
            mime, data = image_part["image_url"]["url"].removeprefix("data:").split(";base64,")
            decode_upload(base64.b64decode(data), mime)
        json_schema = body["response_format"]["json_schema"]
        schema = json_schema["schema"]
        assert body["response_format"]["type"] == "json_schema"
        assert json_schema["name"]
        assert json_schema["strict"]
        assert schema["required"] == list(schema["properties"])
        assert schema["additionalProperties"] is False
        return set(schema["properties"]) - {"reason"}
