"""A model on a server. What it accepts is learnt from the server's refusals, never from its name."""

import re
from collections.abc import Sequence
from dataclasses import replace

from specloom.core.advice import advice
from specloom.core.errors import ModelError, ModelRefusedError, WindowError
from specloom.core.exchange import ModelInfo, Reply, Request, cut_at_stop
from specloom.core.ports import Watch
from specloom.models.provider import ModelChoice, without_secrets
from specloom.models.servers.api import Answer, Api, Body, Parameters
from specloom.models.servers.caps import Caps
from specloom.models.servers.endpoint import WINDOW_REMEDY, Endpoint
from specloom.models.servers.faults import Cause, ServerFault
from specloom.models.servers.prefill import continuation, ending_with_code, server_stops
from specloom.models.servers.prices import Pricing
from specloom.models.servers.reasoning import InlineReasoning, add_uncounted_reasoning, reasoning_tokens
from specloom.models.servers.retries import Retries
from specloom.models.servers.routing import Routing

# Each with the words that servers have for it. One that refuses two together names both, and the first goes.
OPTIONAL = {
    "top_p": {"top_p", "topP"},
    "temperature": {"temperature"},
    "stop": {"stop"},
    "seed": {"seed", "random_seed"},
    "reasoning_effort": {
        *"reasoning_effort reasoning_format reasoning effort think thinking Thinking".split()
    },
}
# Without these, a result may not mean what the user thinks.
WORTH_A_NOTE = ("temperature", "top_p", "reasoning_effort")
CHARACTERS_PER_TOKEN = 4
HOSTED_BY = " on "


def fewest_tokens(text: str) -> int:
    """Well below what any tokenizer makes of `text`."""
    return len(re.findall(r"\w+|[^\w\s]+", text)) * 6 // 10


class RemoteModel:
    def __init__(
        self,
        info: ModelInfo,
        choice: ModelChoice,
        endpoint: Endpoint,
        api: Api,
        pricing: Pricing,
        routing: Routing | None = None,
    ) -> None:
        self.info = info
        self._endpoint, self._api, self._pricing, self._routing = endpoint, api, pricing, routing
        self._effort, self._extra_body = choice.reasoning_effort, choice.extra_body
        self._refused: frozenset[str] = frozenset()
        self._caps, self._retries, self._inline = Caps(), Retries(), InlineReasoning()

    @property
    def has_price(self) -> bool:
        """A router always says what it charged."""
        return bool(self._routing) or self.price_of(1, 1) is not None

    def price_of(self, prompt_tokens: int, completion_tokens: int) -> float | None:
        return self._pricing(Answer("", {}, prompt_tokens=prompt_tokens, completion_tokens=completion_tokens))

    def complete(self, request: Request) -> Reply:
        return self.stream(request, lambda piece: None)

    def stream(self, request: Request, watch: Watch) -> Reply:
        """Get one reply and show `watch` its pieces, asking for less each time that the server refuses."""
        request = ending_with_code(request)
        while True:
            wanted = self._wanted(request)
            parameters = {name: value for name, value in wanted.items() if name not in self._refused}
            parameters["max_tokens"] = self._caps.allowed(wanted["max_tokens"], len(request.text))
            try:
                answer = self._send(request, parameters, watch)
            except ServerFault as fault:
                if self._adapt(fault, parameters, request):
                    continue
                raise self._endpoint.error_for(fault) from None
            answer = add_uncounted_reasoning(answer)
            left_out = answer.left_out | wanted.keys() - parameters.keys()
            notes = [*answer.warnings, *self._notes(request, parameters["max_tokens"], left_out)]
            try:
                reply = self._reply(answer, request, notes)
            except ModelError as error:
                error.cost = self._cost_of(answer) or 0.0
                raise
            is_short = parameters["max_tokens"] < wanted["max_tokens"] and self._caps.may_be_lifted
            return replace(reply, is_provisional=True) if is_short and reply.truncated else reply

    def stay_with(self, served_by: Sequence[str]) -> None:
        """A resumed run keeps the provider of its first reply."""
        if self._routing and served_by and (host := served_by[0].partition(HOSTED_BY)[2]):
            self._routing.choose(host)

    def close(self) -> None:
        self._api.close()

    def _wanted(self, request: Request) -> Parameters:
        wanted = {
            "max_tokens": request.max_tokens + request.reasoning_room,
            "temperature": request.temperature,
            "top_p": request.top_p,
            "seed": request.seed,
            "stop": server_stops(request) or None,
            "reasoning_effort": self._effort if request.messages else None,
        }
        return {name: value for name, value in wanted.items() if value is not None}

    def _send(self, request: Request, parameters: Parameters, watch: Watch) -> Answer:
        def send(routed: Body) -> Answer:
            extra_body = {**routed, **self._extra_body}
            return self._retries.of(lambda: self._api.send(request, parameters, extra_body, watch))

        return self._routing.through_one_host(send) if self._routing else send({})

    def _adapt(self, fault: ServerFault, parameters: Parameters, request: Request) -> bool:
        """Each change asks for less, so this can't go on for ever."""
        if self._caps.learn(fault, parameters["max_tokens"], len(request.text)):
            return True
        named = [name for name, words in OPTIONAL.items() if name in parameters and words & fault.words]
        if fault.cause is not Cause.REJECTED or not named:
            return False
        if named[0] == "reasoning_effort" and self._effort in fault.words:
            # It knows the parameter, and its default level may be far from the one that was meant.
            raise ModelRefusedError(
                f"{self._endpoint.error_for(fault)}" + advice(" Choose another {reasoning_effort}.")
            ) from None
        self._refused |= {named[0]}
        return True

    def _notes(self, request: Request, cap: int, left_out: frozenset[str]) -> list[str]:
        notes = [
            f"{self.info.name} takes no {name} here, so none was sent."
            for name in WORTH_A_NOTE
            if name in left_out
        ]
        if cap < request.max_tokens + request.reasoning_room:
            notes.append(f"The server refused longer replies, so at most {cap:,} tokens were asked for.")
        return notes

    def _reply(self, answer: Answer, request: Request, notes: Sequence[str]) -> Reply:
        if answer.failure:
            cause = self._endpoint.redacted(answer.failure)[:400].rstrip(".")
            raise ModelError(
                f"{self.info.name} gave no answer: {cause}."
                " Try again later, reword the task, or choose another model."
            )
        self._check_read_whole(request, answer.prompt_tokens)
        if not (answer.prompt_tokens or answer.completion_tokens):
            written = len(answer.text) + answer.reasoning_characters
            prompt, completion = (each // CHARACTERS_PER_TOKEN for each in (len(request.text), written))
            answer = replace(answer, prompt_tokens=prompt, completion_tokens=completion)
            notes = [*notes, "The server reports no usage, so token counts are estimates."]
        text = continuation(answer.text, request) if request.prefix else self._inline.marked(answer)
        kept = cut_at_stop(text, request.stop)
        return Reply(
            kept,
            answer.prompt_tokens,
            answer.completion_tokens,
            truncated=kept == text and answer.is_cut,
            sent=without_secrets(answer.sent),
            warnings=tuple(notes),
            reasoning_tokens=reasoning_tokens(answer, text, answer.completion_tokens),
            served_by=answer.model + f"{HOSTED_BY}{answer.host}" * bool(answer.host),
            cost=self._cost_of(answer),
        )

    def _cost_of(self, answer: Answer) -> float | None:
        return self._pricing(answer) if answer.cost is None else answer.cost

    def _check_read_whole(self, request: Request, read: int) -> None:
        if read and 500 < (expected := fewest_tokens(request.text)) > read:
            raise WindowError(
                f"The prompt has over {expected:,} tokens, but {self.info.server} read only"
                f" {read:,}. {WINDOW_REMEDY}" + advice(" For Ollama, use {model}.", model="ollama/NAME")
            )
