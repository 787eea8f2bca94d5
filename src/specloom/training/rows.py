"""One thing to learn from, and the JSON that TRL reads it as."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from specloom.core.errors import InputError
from specloom.suites.records import Record, read_records

FORMAT = 1
MAX_ROW_CHARACTERS = 4 << 20
# Plain text, or messages that each have a `role` and a `content`.
Text = str | list[dict[str, str]]


@dataclass(frozen=True)
class Source:
    # The suite, folder or file, or `solve`.
    origin: str
    # Rows of one problem or file are held out together.
    problem: str
    # What wrote the program, and in which run.
    model: str = ""
    run: str = ""
    # Of which it is a test problem.
    benchmark: str = ""


@dataclass(frozen=True)
class Row:
    source: Source
    # Empty for a document, all of which is learnt.
    prompt: Text
    completion: Text
    # In a preference pair: the worse reply.
    rejected: Text = ""

    @property
    def is_document(self) -> bool:
        return not self.prompt

    @property
    def text(self) -> str:
        return "\n".join(map(plain, (self.prompt, self.completion, self.rejected)))

    def to_json(self) -> Record:
        if self.rejected:
            content = {"prompt": self.prompt, "chosen": self.completion, "rejected": self.rejected}
        elif self.is_document:
            content = {"text": self.completion}
        else:
            content = {"prompt": self.prompt, "completion": self.completion}
        return {**content, "source": {"format": FORMAT, **vars(self.source)}}


def row_of(source: Source, prompt: str, program: str, rejected: str = "", language: str = "python") -> Row:
    def reply(code: str) -> Text:
        fence = "````" if "```" in code else "```"
        # A diff may end in a line of context that is a single space.
        text = code.strip("\n") if language == "diff" else code.strip()
        return [{"role": "assistant", "content": f"{fence}{language}\n{text}\n{fence}"}] if code else ""

    return Row(source, [{"role": "user", "content": prompt}], reply(program), reply(rejected))


def plain(text: Text) -> str:
    return text if isinstance(text, str) else "\n\n".join(each["content"] for each in text)


def is_row(record: Record) -> bool:
    """As against a suite's problem. MBPP's have a `text` too."""
    shapes = ({"prompt", "completion"}, {"prompt", "chosen", "rejected"}, {"messages"}, {"text"})
    return "test_list" not in record and any(keys <= record.keys() for keys in shapes)


def read_rows(path: Path) -> Iterator[Row]:
    """Ours, or anyone's in one of TRL's standard shapes."""
    for place, record in read_records(path, MAX_ROW_CHARACTERS):
        try:
            row = _row_in(record, path.name)
        except ValueError as error:
            raise InputError(f"{path}, {place}: {error}") from error
        yield row


def _row_in(record: Record, file: str) -> Row:
    if not is_row(record):
        raise ValueError("a row needs a prompt and a completion. Fix or remove it.")
    if "prompt" in record and record.keys() & {"completion", "chosen"}:
        keys = ("prompt", "chosen", "rejected") if "chosen" in record else ("prompt", "completion")
        parts = [_text(record.get(key), key) for key in keys]
        if len(set(map(type, parts))) > 1:
            raise ValueError(f"its {' and '.join(keys)} must all be text, or all be messages.")
    elif "messages" in record:
        messages = _text(record["messages"], "messages")
        if isinstance(messages, str) or len(messages) < 2 or messages[-1]["role"] != "assistant":
            raise ValueError("its messages must be a list that ends with the assistant's answer.")
        parts = [messages[:-1], messages[-1:]]
    else:
        parts = ["", plain(_text(record["text"], "text"))]
    return Row(_source_in(record, Source(file, plain(parts[0] or parts[1]))), *parts)


def _text(value: object, key: str) -> Text:
    def is_message(each: object) -> bool:
        return isinstance(each, dict) and all(isinstance(each.get(name), str) for name in ("role", "content"))

    if isinstance(value, str) and value.strip():
        return value
    if isinstance(value, list) and value and all(map(is_message, value)):
        return [{"role": each["role"].strip().lower(), "content": each["content"]} for each in value]
    raise ValueError(f"its {key} must be text, or a list of messages with a role and a content.")


def _source_in(record: Record, otherwise: Source) -> Source:
    source = record.get("source")
    if not (isinstance(source, dict) and {"format", "problem"} <= source.keys()):
        return otherwise
    # A table of rows may have been saved with it as 1.0 or "1".
    if float(str(source["format"] or FORMAT)) > FORMAT:
        raise ValueError("it was written by a newer specloom. Upgrade to read it.")
    return Source(**{name: str(source.get(name) or default) for name, default in vars(otherwise).items()})
