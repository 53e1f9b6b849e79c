"""The settings of the two training stages, and of the hardware that runs them."""

from typing import Literal, Self

import pydantic
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from keras_caption.decoding.settings import MAX_BEAM_SIZE
from keras_caption.settings import Fraction, Settings


class Stage(Settings):
    """The settings that both stages have.

    Attributes:
        epochs: Passes over the training images. 0 skips the stage.
        batch_size: Images in one update, over all devices. Each brings all of its captions.
        optimizer: "adamw" (Adam when `weight_decay` is 0), "rmsprop", or "muon" for the matrices
            with AdamW for the other weights.
        learning_rate: The peak rate.
        schedule: After the warm-up: "cosine" decay to zero, or "constant".
        warmup_epochs: The rate rises linearly for this long.
        milestones: From each of these epochs on, counted from 1 in this stage, use that rate.
        weight_decay: Decoupled, on all but biases and norms.
        betas: Adam's two decay rates. RMSprop's rho is the first.
        clip_norm: Clip the whole gradient to this norm. 0 does not clip.
        averaging: Validate and keep a moving average of the weights, with this momentum per step.
        patience: Stop after this many epochs without a better validation CIDEr. 0 never stops.
            While CIDEr is under 1, a lower validation loss counts as better.
    """

    epochs: NonNegativeInt = 0
    batch_size: PositiveInt = 20
    optimizer: Literal["adamw", "rmsprop", "muon"] = "adamw"
    learning_rate: PositiveFloat = 5e-4
    schedule: Literal["cosine", "constant"] = "cosine"
    warmup_epochs: NonNegativeFloat = 0.0
    milestones: dict[PositiveInt, PositiveFloat] = Field(default_factory=dict)
    weight_decay: NonNegativeFloat = 0.0
    betas: tuple[Fraction, Fraction] = (0.9, 0.98)
    clip_norm: NonNegativeFloat = 1.0
    averaging: Fraction = 0.0
    patience: NonNegativeInt = 0


class CrossEntropyStage(Stage):
    """The settings of the cross-entropy stage.

    Attributes:
        label_smoothing: The share of each target that is spread over the whole vocabulary.
        captions_per_image: An image with more than this takes them in turns, epoch by epoch.
    """

    label_smoothing: Fraction = 0.0
    captions_per_image: PositiveInt = 5


class SelfCriticalStage(Stage):
    """The settings of self-critical sequence training (SCST).

    Attributes:
        candidates: The "beam" search's beams, which count equally as in LSTNet, or by their
            probability ("weighted-beam"); or independent "sample"s.
        count: How many for each image.
        temperature: Of the samples, and so of the policy that is differentiated.
        dropout: Keep dropout, and batch norms' own statistics, in the pass under the tape. Without
            them the gradient is that of the very model which found the candidates.
        baseline: The "mean" reward of an image's candidates, the mean of the others
            ("leave-one-out"), or the reward of the "greedy" caption.
        cider_weight: CIDEr-D's weight in the reward.
        bleu_weight: Per-sentence BLEU-4's.
        count_end: Count the end token as a word in the reward. Without it captions end badly.
    """

    learning_rate: PositiveFloat = 1e-5
    candidates: Literal["beam", "weighted-beam", "sample"] = "beam"
    count: int = Field(5, ge=1, le=MAX_BEAM_SIZE)
    temperature: float = Field(1.0, ge=0.01, le=100)
    dropout: bool = True
    baseline: Literal["mean", "leave-one-out", "greedy"] = "mean"
    cider_weight: NonNegativeFloat = 1.0
    bleu_weight: NonNegativeFloat = 1.0
    count_end: bool = True

    @pydantic.model_validator(mode="after")
    def _can_learn(self) -> Self:
        if self.count == 1 and self.baseline != "greedy":
            raise ValueError(f"the '{self.baseline}' baseline needs a count of 2 or more.")
        if self.temperature != 1 and self.candidates != "sample":
            raise ValueError("temperature needs candidates: sample.")
        if not (self.cider_weight or self.bleu_weight):
            raise ValueError("cider_weight and bleu_weight cannot both be 0.")
        return self


class Runtime(Settings):
    """The settings of precision, compilation and devices.

    Attributes:
        precision: "auto" takes the half precision that the hardware has fast units for, if any.
        tf32: Let a GPU round float32 products to 10 bits, which its tensor cores need.
        xla: Compile the steps with XLA. "auto" does so on a single GPU.
        strategy: "auto" takes the cluster in TF_CONFIG, else all GPUs, else one device.
        accumulation: Cut each device's part of a batch into this many passes, to save memory.
        checkpoint_minutes: Save this often within an epoch. Every epoch's end is saved too.
    """

    precision: Literal["auto", "float32", "mixed_float16", "mixed_bfloat16"] = "auto"
    tf32: bool = False
    xla: bool | Literal["auto"] = "auto"
    strategy: Literal["auto", "single", "mirrored", "multi-worker"] = "auto"
    accumulation: PositiveInt = 1
    checkpoint_minutes: NonNegativeFloat = 3.0
