"""Tiny random checkpoints in the published formats, each with its network in plain NumPy.

The oracles work on one picture, channels first and in float64, and fold or fuse nothing.
"""

import json
import math
from dataclasses import dataclass, field

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from safetensors.numpy import save_file
from scipy.interpolate import CubicHermiteSpline
from tokenizers import Tokenizer, models, pre_tokenizers, processors

MEAN, STD = [0.4, 0.5, 0.6], [0.2, 0.25, 0.3]
PREPROCESSOR = {"image_mean": MEAN, "image_std": STD, "resample": 2}


def save(folder, tensors, config, preprocessor=None):
    folder.mkdir(parents=True, exist_ok=True)
    stored = {name: tensor.astype(np.float32) for name, tensor in tensors.items()}
    save_file(stored, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config))
    if preprocessor:
        (folder / "preprocessor_config.json").write_text(json.dumps(preprocessor))
    return str(folder)


def normalize(pixels):
    return ((pixels / 255 - MEAN) / STD).transpose(2, 0, 1)


def adaptive_pool(cells, grid):
    side = len(cells)
    spans = [
        slice(int(np.floor(i * side / grid)), int(np.ceil((i + 1) * side / grid)))
        for i in range(grid)
    ]
    return np.array([[cells[rows, cols].mean((0, 1)) for cols in spans] for rows in spans])


def windows(x, size, stride, pad, fill=0.0):
    x = np.pad(x, [(0, 0), (pad, pad), (pad, pad)], constant_values=fill)
    return sliding_window_view(x, (size, size), axis=(1, 2))[:, ::stride, ::stride]


class ConvNorm:
    def __init__(self, rng, inputs, outputs, size, stride=1, groups=1):
        shape = (outputs, inputs // groups, size, size)
        self.kernel = rng.normal(size=shape) / np.sqrt(np.prod(shape[1:]))
        self.norm = {
            "weight": rng.uniform(0.5, 1.5, outputs),
            "bias": rng.normal(0.1, 0.2, outputs),
            "running_mean": rng.normal(0, 0.2, outputs),
            "running_var": rng.uniform(0.5, 1.5, outputs),
        }
        self.size, self.stride, self.groups = size, stride, groups

    def __call__(self, x):
        seen = windows(x, self.size, self.stride, self.size // 2)
        pairs = zip(np.split(seen, self.groups), np.split(self.kernel, self.groups), strict=True)
        y = np.concatenate([np.einsum("chwij,ocij->ohw", *pair) for pair in pairs])
        scale, shift, mean, variance = (part[:, None, None] for part in self.norm.values())
        return (y - mean) / np.sqrt(variance + 1e-5) * scale + shift

    def tensors(self, conv, norm):
        return {f"{conv}.weight": self.kernel} | {f"{norm}.{k}": v for k, v in self.norm.items()}


@dataclass
class TinyResNet:
    bottleneck: bool = True
    groups: int = 1
    seed: int = 0
    size: int = 72
    blocks: dict = field(default_factory=dict)

    def __post_init__(self):
        rng = np.random.default_rng(self.seed)
        self.stem = ConvNorm(rng, 3, 4, 7, stride=2)
        inputs = 4
        for stage, block, outputs in [(0, 0, 4), (0, 1, 4), (1, 0, 12)]:
            stride = 2 if stage else 1
            if self.bottleneck:
                path = [
                    ConvNorm(rng, inputs, 8, 1),
                    ConvNorm(rng, 8, 8, 3, stride, self.groups),
                    ConvNorm(rng, 8, outputs, 1),
                ]
            else:
                path = [
                    ConvNorm(rng, inputs, outputs, 3, stride),
                    ConvNorm(rng, outputs, outputs, 3),
                ]
            shortcut = ConvNorm(rng, inputs, outputs, 1, stride) if stage else None
            self.blocks[stage, block] = (path, shortcut)
            inputs = outputs

    def __call__(self, pixels):
        x = np.maximum(self.stem(normalize(pixels)), 0)
        x = windows(x, 3, stride=2, pad=1, fill=-np.inf).max((-1, -2))
        for path, shortcut in self.blocks.values():
            y = path[0](x)
            for conv in path[1:]:
                y = conv(np.maximum(y, 0))
            x = np.maximum(y + (shortcut(x) if shortcut else x), 0)
        return x.transpose(1, 2, 0)

    def save(self, folder, architecture="resnet26"):
        tensors = self.stem.tensors("conv1", "bn1")
        for (stage, block), (path, shortcut) in self.blocks.items():
            at = f"layer{stage + 1}.{block}"
            for number, conv in enumerate(path, 1):
                tensors |= conv.tensors(f"{at}.conv{number}", f"{at}.bn{number}")
            if shortcut:
                tensors |= shortcut.tensors(f"{at}.downsample.0", f"{at}.downsample.1")
        pixels = {"input_size": [3, self.size, self.size], "interpolation": "bicubic"}
        pixels |= {"mean": MEAN, "std": STD}
        return save(folder, tensors, {"architecture": architecture, "pretrained_cfg": pixels})

    def save_for_transformers(self, folder, **config):
        convs = {"embedder.embedder": self.stem}
        for (stage, block), (path, shortcut) in self.blocks.items():
            at = f"encoder.stages.{stage}.layers.{block}"
            convs |= {f"{at}.layer.{index}": conv for index, conv in enumerate(path)}
            convs |= {f"{at}.shortcut": shortcut} if shortcut else {}
        tensors = {}
        for at, conv in convs.items():
            tensors |= conv.tensors(f"resnet.{at}.convolution", f"resnet.{at}.normalization")
        preprocessor = PREPROCESSOR | {"size": self.size}
        return save(folder, tensors, {"model_type": "resnet"} | config, preprocessor)


class TinySiglip:
    # 26 pixels leave a margin beside 6 patches of 4, as 384 do beside 27 patches of 14.
    size, patch, side, width, heads, depth = 26, 4, 6, 12, 3, 2
    epsilon = 1e-6

    def __init__(self, seed=0):
        rng = np.random.default_rng(seed)
        width = self.width
        shapes = {
            "embeddings.patch_embedding": (width, 3, self.patch, self.patch),
            "post_layernorm": (width,),
        }
        for index in range(self.depth):
            at = f"encoder.layers.{index}"
            shapes |= {f"{at}.layer_norm1": (width,), f"{at}.layer_norm2": (width,)}
            shapes |= {f"{at}.self_attn.{p}_proj": (width, width) for p in ("q", "k", "v", "out")}
            shapes |= {f"{at}.mlp.fc1": (20, width), f"{at}.mlp.fc2": (width, 20)}
        self.tensors = {"embeddings.position_embedding.weight": rng.normal(size=(36, width))}
        self._draw(rng, shapes)

    def _draw(self, rng, shapes):
        for name, shape in shapes.items():
            self.tensors[f"{name}.weight"] = rng.normal(size=shape) / np.sqrt(np.prod(shape[1:]))
            self.tensors[f"{name}.bias"] = rng.normal(0, 0.3, shape[0])

    def __call__(self, pixels):
        patches = windows(normalize(pixels), self.patch, stride=self.patch, pad=0)
        patches = patches.transpose(1, 2, 0, 3, 4).reshape(self.side**2, -1)
        x = self._linear(patches, "embeddings.patch_embedding")
        x = x + self.tensors["embeddings.position_embedding.weight"]
        return self._norm(self._encode(x), "post_layernorm").reshape(self.side, self.side, -1)

    def _encode(self, x):
        for index in range(self.depth):
            at = f"encoder.layers.{index}"
            x = x + self._attention(self._norm(x, f"{at}.layer_norm1"), f"{at}.self_attn")
            x = x + self._perceptron(self._norm(x, f"{at}.layer_norm2"), f"{at}.mlp")
        return x

    def _perceptron(self, x, at):
        y = self._linear(x, f"{at}.fc1")
        y = y / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (y + 0.044715 * y**3)))
        return self._linear(y, f"{at}.fc2")

    def save(self, folder, **others):
        vision = {"image_size": self.size, "num_attention_heads": self.heads}
        tensors = {f"vision_model.{name}": tensor for name, tensor in self.tensors.items()}
        return save(
            folder,
            tensors | others,
            {"model_type": "siglip", "vision_config": vision},
            PREPROCESSOR,
        )

    def _attention(self, x, at, asking=None):
        inputs = {"q": x if asking is None else asking, "k": x, "v": x}
        attended = self._heads(*(self._linear(inputs[p], f"{at}.{p}_proj") for p in "qkv"))
        return self._linear(attended, f"{at}.out_proj")

    def _heads(self, *parts):
        heads = []
        for query, key, value in zip(*(np.hsplit(part, self.heads) for part in parts), strict=True):
            scores = np.exp(query @ key.T / np.sqrt(query.shape[1]))
            heads.append(scores / scores.sum(1, keepdims=True) @ value)
        return np.hstack(heads)

    def _linear(self, x, at):
        kernel = self.tensors[f"{at}.weight"]
        return x @ kernel.reshape(len(kernel), -1).T + self.tensors[f"{at}.bias"]

    def _norm(self, x, at):
        x = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + self.epsilon)
        return x * self.tensors[f"{at}.weight"] + self.tensors[f"{at}.bias"]


class TinyViT(TinySiglip):
    """It keeps its tensors under the names that transformers gives them."""

    kind, epsilon, stored_side = "vit", 1e-12, 6
    norms, perceptron = (
        ("layernorm_before", "layernorm_after"),
        ("intermediate.dense", "output.dense"),
    )

    def __init__(self, seed=0):
        rng, width = np.random.default_rng(seed), self.width
        shapes = {
            "embeddings.patch_embeddings.projection": (width, 3, self.patch, self.patch),
            "layernorm": (width,),
        }
        self.tensors = {
            "embeddings.cls_token": rng.normal(size=(1, 1, width)),
            "embeddings.position_embeddings": rng.normal(size=(1, 1 + self.stored_side**2, width)),
        }
        for at in (f"encoder.layer.{index}" for index in range(self.depth)):
            parts = ("attention.query", "attention.key", "attention.value", "output.dense")
            shapes |= {f"{at}.attention.{part}": (width, width) for part in parts}
            shapes |= {f"{at}.{norm}": (width,) for norm in self.norms}
            expand, reduce = self.perceptron
            shapes |= {f"{at}.{expand}": (20, width), f"{at}.{reduce}": (width, 20)}
            if self.kind == "dinov2":
                self.tensors |= {f"{at}.layer_scale{n}.lambda1": rng.normal(size=12) for n in "12"}
        self._draw(rng, shapes)

    def __call__(self, pixels):
        patches = windows(normalize(pixels), self.patch, stride=self.patch, pad=0)
        patches = patches.transpose(1, 2, 0, 3, 4).reshape(self.side**2, -1)
        x = self._linear(patches, "embeddings.patch_embeddings.projection")
        first, *others = self.tensors["embeddings.position_embeddings"][0]
        others = np.reshape(others, (self.stored_side, self.stored_side, -1))
        for axis in (0, 1):
            others = np.apply_along_axis(bicubic, axis, others, self.side)
        x = np.vstack(
            [self.tensors["embeddings.cls_token"][0] + first, x + others.reshape(x.shape)]
        )
        for at in (f"encoder.layer.{index}" for index in range(self.depth)):
            gains = [self.tensors.get(f"{at}.layer_scale{n}.lambda1", 1) for n in "12"]
            y = self._norm(x, f"{at}.{self.norms[0]}")
            parts = ("query", "key", "value")
            y = self._heads(*(self._linear(y, f"{at}.attention.attention.{p}") for p in parts))
            x = x + gains[0] * self._linear(y, f"{at}.attention.output.dense")
            y = self._linear(self._norm(x, f"{at}.{self.norms[1]}"), f"{at}.{self.perceptron[0]}")
            y = y * (1 + np.vectorize(math.erf)(y / np.sqrt(2))) / 2
            x = x + gains[1] * self._linear(y, f"{at}.{self.perceptron[1]}")
        return self._norm(x, "layernorm")[1:].reshape(self.side, self.side, -1)

    def save(self, folder, **config):
        tensors = {f"{self.kind}.{name}": tensor for name, tensor in self.tensors.items()}
        config |= {"model_type": self.kind, "num_attention_heads": self.heads}
        config |= {"image_size": self.stored_side * self.patch + 2}
        crop = {"crop_size": {"height": self.size, "width": self.size}}
        return save(folder, tensors, config, PREPROCESSOR | crop)


class TinyDinov2(TinyViT):
    kind, epsilon, stored_side = "dinov2", 1e-6, 7
    norms, perceptron = ("norm1", "norm2"), ("mlp.fc1", "mlp.fc2")


def bicubic(values, count):
    """`count` samples of the cubic Hermite spline with slopes of 0.75 times the neighbors' gap."""
    places = (np.arange(count) + 0.5) * len(values) / count - 0.5
    padded = np.pad(values, 2, mode="edge")
    slopes = 0.75 * (padded[2:] - padded[:-2])
    return CubicHermiteSpline(np.arange(-1, len(values) + 1), padded[1:-1], slopes)(places)


class TinySiglipText(TinySiglip):
    """A text tower with a tokenizer of whole words."""

    length = 12
    words = (
        *(
            "<pad>",
            "<eos>",
            "<unk>",
            "<",
            "eos",
            ">",
            "a",
            "and",
            "above",
            "below",
            "left",
            "right",
        ),
        *("of", "red", "green", "blue", "yellow", "circle", "square", "triangle", "café", "."),
    )

    def __init__(self):
        super().__init__(seed=1)
        rng, width = np.random.default_rng(2), self.width
        self._draw(rng, {"final_layer_norm": (width,), "head": (width, width)})
        for name, rows in (("position", self.length), ("token", len(self.words))):
            self.tensors[f"embeddings.{name}_embedding.weight"] = rng.normal(size=(rows, width))

    def __call__(self, text):
        ids = [self.words.index(word if word in self.words else "<unk>") for word in text.split()]
        ids = [*ids[: self.length - 1], 1, *[0] * self.length][: self.length]
        x = self.tensors["embeddings.token_embedding.weight"][ids]
        x = self._encode(x + self.tensors["embeddings.position_embedding.weight"])
        return self._linear(self._norm(x, "final_layer_norm"), "head")[-1]

    def save_tokenizer(self, path):
        ids = {word: number for number, word in enumerate(self.words)}
        tokenizer = Tokenizer(models.WordLevel(ids, "<unk>"))
        tokenizer.add_special_tokens(["<pad>", "<eos>"])
        tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
        tokenizer.post_processor = processors.TemplateProcessing("$A <eos>", None, [("<eos>", 1)])
        tokenizer.save(str(path))


class TinySiglipPair(TinySiglip):
    """Both towers, and the pooling head."""

    side = 7
    size = 28

    def __init__(self):
        super().__init__()
        rng, width = np.random.default_rng(3), self.width
        self.text = TinySiglipText()
        self.means = np.random.default_rng(4).normal(size=(2, width)) / 10
        shapes = {f"head.attention.{p}_proj": (width, width) for p in ("q", "k", "v", "out")}
        shapes |= {"head.mlp.fc1": (20, width), "head.mlp.fc2": (width, 20)}
        self._draw(rng, shapes | {"head.layernorm": (width,)})
        self.tensors["embeddings.position_embedding.weight"] = rng.normal(size=(49, width))
        self.tensors["head.probe"] = rng.normal(size=(1, 1, width))
        for kind in ("weight", "bias"):
            parts = [self.tensors[f"head.attention.{p}_proj.{kind}"] for p in "qkv"]
            self.tensors[f"head.attention.in_proj_{kind}"] = np.concatenate(parts)

    def vector(self, pixels):
        tokens = self(pixels).reshape(-1, self.width)
        x = self._attention(tokens, "head.attention", self.tensors["head.probe"][0])
        return (x + self._perceptron(self._norm(x, "head.layernorm"), "head.mlp"))[0]

    def save(self, folder):
        saved = super().save(folder, **{f"text_model.{k}": v for k, v in self.text.tensors.items()})
        self.text.save_tokenizer(folder / "tokenizer.json")
        return saved
