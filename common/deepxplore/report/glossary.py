"""The terms that a page may use, each with its meaning."""

import re

_TERMS = {
    "seed": "A real input, from which a search starts. Seeds are numbered from 0, and the "
    "lines of a file from 1.",
    "finding": "A changed seed that shows what the run looked for. It was checked once saved.",
    "gap": "The widest difference between the models, or between one model's two answers, in one "
    "probability or value.",
    "narrow gap": "A gap in probabilities under 0.2, or a near tie. Any two models split like that "
    "close to a boundary.",
    "apart": "The model that answers unlike the others. It need not be the one that is wrong.",
    "outcome": "With labels, a regression is where the old model is right and the new one wrong. "
    "A fix is the reverse.",
    "level": "One of the 255 steps from black to white.",
    "condition": "A change that a camera or the weather could make, such as blur or fog.",
    "stop": "A doubling or halving of the light.",
    "interval": "The range in which the true rate lies, with 95% confidence.",
    "adjusted p": "The chance of so large a difference between equally good models, allowing for "
    "the number of comparisons.",
    "segment": "The rows that one short rule describes.",
    "protected": "A column that must not decide, such as sex.",
    "twin": "The same row with other values in the protected columns.",
    "proxy": "A column through which a model treats groups differently. Shuffling it across the "
    "groups shrinks the difference between them.",
    "four fifths": "A rule of thumb: a group should get the favourable decision at least 0.8 times "
    "as often as any other.",
    "washed out": "A picture that lost most of its contrast. It never counts as a finding.",
    "coverage": "The share of a model's neurons, the values inside it, that some input activates.",
    "unreachable": "Bounds on the model's sums prove that no allowed input covers it.",
    "chain": "Tests that each start from an earlier one, and so may end far from their seed.",
    "constraint": "What a search may change. Its epsilon is the largest change allowed: of each "
    "value under linf, and of the number of values under l0.",
    "oracle": "The rule that decides whether two answers differ.",
}
_TITLES = {"apart": "stands apart"}


def terms_in(text: str) -> list[tuple[str, str]]:
    return [
        (_TITLES.get(term, term), meaning)
        for term, meaning in _TERMS.items()
        if re.search(rf"\b{term}s?\b", text, re.IGNORECASE)
    ]
