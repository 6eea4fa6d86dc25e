"""A sentence that stands beside an agreement, with what its judges need to know."""

from collections.abc import Callable
from typing import NamedTuple

from llmcontract.projection.consent import reply_words as said
from llmcontract.projection.consent.agreement import Agreement
from llmcontract.projection.consent.lexicon import PAUSE, WORD, Token
from llmcontract.projection.consent.proposal import Proposal
from llmcontract.projection.consent.reply import (
    AGREEMENT,
    LEAD_INS,
    OPENERS,
    VERBS,
    clause_after,
)

REMARK = 9  # tokens: a sentence this short comments on the agreement, where a longer one may be telling a story
_OF_THE_DEAL = AGREEMENT | VERBS | {said.MEANS, said.WORRY, said.LATER, said.USE, said.THAT}
_DECIDING = (said.DECIDING | said.CONSENTING) - {"want", "be", "get"}


class Sentence(NamedTuple):
    """A sentence beside the agreement."""

    tokens: list[Token]
    cues: dict[str, str]
    agreed_at: int  # the agreement's place, if it is in this sentence; otherwise -1
    carries: bool  # it holds the agreement, or tells the assistant to act
    in_short_turn: bool
    agreement: Agreement
    proposal: Proposal

    @property
    def is_firm(self) -> bool:
        """The turn tells the assistant to act, somewhere."""
        return said.GO in self.agreement.cues or (said.ACTION in self.agreement.cues and self.agreed_at < 0)

    @property
    def is_plain(self) -> bool:
        return self.is_firm or said.YES in self.agreement.cues

    def touches_the_deal(self, place: int) -> bool:
        """The clause around this token speaks of money, of a figure, of the proposal, or of whether to go on."""
        start = max((before + 1 for before in range(place) if self.tokens[before][0] in OPENERS), default=0)
        clause = self.tokens[start:place] + clause_after(self.tokens, place)
        if not any(cue is WORD for cue, _ in clause):
            return True  # pronouns alone stand for the proposal
        return any(
            cue in _OF_THE_DEAL
            or words in _DECIDING
            or (cue is WORD and (not words.isalpha() or self.proposal.has(words)))
            for cue, words in clause
        )

    def spares_the_rest(self, place: int) -> bool:
        """As in "don't touch the other items" and "I'll keep the rest"."""
        return any(words.endswith(said.THE_REST) for _, words in clause_after(self.tokens, place))

    @property
    def bears_on_agreement(self) -> bool:
        return self.carries or not self.is_firm or len(self.tokens) < REMARK

    def repeats_proposal(self, start: int = 0) -> bool:
        content = (WORD, said.LATER, said.MEANS, said.WORRY)
        return all(self.proposal.has(words) for cue, words in self.tokens[start:] if cue in content)

    def repeats_pair(self, place: int) -> bool:
        """The assistant said this word and the next one too, as with "not waterproof"."""
        return self.proposal.has_phrase(f"{self.tokens[place][1]} {self.tokens[place + 1][1]}")

    def is_the_point(self, place: int) -> bool:
        """Nothing but glue stands between the agreement and this token."""
        between = self.tokens[max(self.agreed_at, 0) : place]
        return all(cue in LEAD_INS or cue is PAUSE or cue is said.AND for cue, _ in between)


Judge = Callable[[Sentence, int], bool]  # whether the cue at this place spoils the agreement
