"""ChatCoder: the model restates the requirement and asks about it, and the user corrects both."""

from collections.abc import Sequence
from dataclasses import replace

from specloom.core.draft import Draft
from specloom.replies.outlines import ANGLES, read_angles, read_questions, without_code
from specloom.runtime.context import Context
from specloom.strategies.shared.asking import PREPARATION_SHARE, ask_in_words, prompt

FEWEST_ANGLES = 3


def paraphrase(draft: Draft, context: Context) -> Draft:
    """Round one: the requirement from six angles."""
    return _paraphrased(draft, context, ANGLES)


def paraphrase_freely(draft: Draft, context: Context) -> Draft:
    return _paraphrased(draft, context, ())


def _paraphrased(draft: Draft, context: Context, angles: Sequence[str]) -> Draft:
    with context.while_affordable("paraphrase", PREPARATION_SHARE):
        message = prompt("paraphrase", draft, angles=angles)
        # With a word after the heading, a small model can't leave the first angle empty.
        start = f"{angles[0]}: The" if angles else ""
        text = without_code(ask_in_words(context, "paraphrase", (message,), 300, start))
        if angles and len(found := read_angles(text)) >= FEWEST_ANGLES:
            text = "\n".join(f"{angle}: {content}" for angle, content in found.items())
        elif angles or not text:
            context.fall_back(
                "paraphrase", "the six angles could not be read, so the reply was used as it is"
            )
        if text:
            return replace(draft, refinement=context.review(text))
    return draft


def question(draft: Draft, context: Context) -> Draft:
    """Round two: questions with suggested answers, after which the user may go back to round one."""
    with context.while_affordable("questions", PREPARATION_SHARE):
        text = ask_in_words(context, "questions", (prompt("questions", draft),), 200, "Question:")
        if not (questions := read_questions(text)):
            context.fall_back("questions", "no question with an answer could be read")
            return draft
        answers = []
        for asked in questions:
            answer = context.answer(asked)
            if answer:
                answers.append(f"{asked.text} {answer}")
        specification = context.revisit(draft.refinement) if draft.refinement else ""
        return replace(draft, refinement="\n".join([specification, *answers]).strip())
    return draft
