"""Several models behind the interface of one."""

from collections.abc import Callable, Sequence

from keras import ops

from keras_caption.contract import CaptionModel, Memory, State, Tensor


class Ensemble(CaptionModel):
    """Averages the word probabilities of models that share a vocabulary.

    Its features, memory and state are lists with an item for each member, so members may be of
    different families and stand on different backbones.
    """

    def __init__(self, members: Sequence[CaptionModel]) -> None:
        max_length = min(member.max_length for member in members)
        super().__init__(members[0].vocabulary_size, (), max_length)
        self.members = list(members)

    def encode(self, features: Sequence[Tensor], training: bool = False) -> Memory:
        return [member.encode(part) for member, part in zip(self.members, features, strict=True)]

    def decode(self, memory: Memory, tokens: Tensor, training: bool = False) -> Tensor:
        return _mean([m.decode(part, tokens) for m, part in zip(self.members, memory, strict=True)])

    def init_state(self, memory: Memory, hypotheses: int, max_length: int) -> State:
        pairs = zip(self.members, memory, strict=True)
        return [member.init_state(part, hypotheses, max_length) for member, part in pairs]

    def init_growing_state(self, memory: Memory, hypotheses: int, max_length: int) -> State:
        pairs = zip(self.members, memory, strict=True)
        return [member.init_growing_state(part, hypotheses, max_length) for member, part in pairs]

    def step(
        self, memory: Memory, state: State, tokens: Tensor, index: Tensor
    ) -> tuple[Tensor, State]:
        members = zip(self.members, memory, state, strict=True)
        stepped = [member.step(part, past, tokens, index) for member, part, past in members]
        return _mean([logits for logits, _ in stepped]), [new_state for _, new_state in stepped]

    def reorder(self, state: State, parents: Tensor) -> State:
        return [m.reorder(part, parents) for m, part in zip(self.members, state, strict=True)]

    def map_images(self, function: Callable[[Tensor], Tensor], state: State) -> State:
        return [m.map_images(function, part) for m, part in zip(self.members, state, strict=True)]

    def can_drop_images(self) -> bool:
        return all(member.can_drop_images() for member in self.members)

    def for_search(self) -> CaptionModel:
        return Ensemble([member.for_search() for member in self.members])

    def attention(self, memory: Memory, tokens: Tensor) -> dict[str, Tensor]:
        """Return each kind of map, from the first member that has it."""
        maps: dict[str, Tensor] = {}
        for member, part in zip(self.members, memory, strict=True):
            maps = member.attention(part, tokens) | maps
        return maps


def _mean(logits: Sequence[Tensor]) -> Tensor:
    if len(logits) == 1:
        return logits[0]
    log_probabilities = ops.stack([ops.log_softmax(ops.cast(part, "float32")) for part in logits])
    return ops.logsumexp(log_probabilities, axis=0) - ops.log(float(len(logits)))
