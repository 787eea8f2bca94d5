"""`--strategy second-chance`: write a program, and if it fails an example, show the model why."""

import specloom


def try_again(draft: specloom.Draft, context: specloom.Context) -> specloom.Draft:
    if not draft.best or not draft.best.failure:
        return draft
    prompt = (
        f"{draft.task.requirement}\n\n{draft.best.code}\nThis fails: {draft.best.failure.detail}\nFix it."
    )
    reply = context.ask(specloom.Request((specloom.Message("user", prompt),), max_tokens=400))
    return specloom.offer(reply.text, draft, context)


second_chance = [specloom.write, try_again]
