"""Costs, in US dollars. None is a price that is unknown."""

from collections.abc import Iterable


def total_of(costs: Iterable[float | None]) -> float | None:
    total = 0.0
    for cost in costs:
        if cost is None:
            return None
        total += cost
    return round(total, 12)


def in_dollars(cost: float | None) -> str:
    """With two digits that matter, however small it is."""
    if cost is None:
        return "unknown"
    places = next((each for each in range(2, 8) if cost >= 10 ** (1 - each)), 2)
    return f"${cost:,.{places}f}"


def usage(prompt: float, completion: float, reasoning: float, cost: float | None) -> str:
    """Say what was spent, with no dollars where there are none to pay or the price is unknown."""
    tokens = f"{prompt:,.0f} prompt and {completion:,.0f} completion tokens"
    if reasoning:
        tokens += f" ({reasoning:,.0f} of reasoning)"
    return f"{tokens}, {in_dollars(cost)}" if cost else tokens
