"""Runs, comparisons and attention maps that no model made."""

from types import SimpleNamespace

import numpy as np

from keras_caption.data.demo import draw, scene
from keras_caption.experiments.run_folder import Run
from keras_caption.reports.attention import Attention
from tests.tiny import recipe_of

HOSTILE = "<script>document.title='ran'</script><img src=x.png>\"'$\\frac{$ _狗 " + "long" * 30
METRICS = ("BLEU-1", "BLEU-2", "BLEU-3", "BLEU-4", "METEOR", "ROUGE-L", "CIDEr")
STATISTICS = {"distinct": 87.5, "mean_length": 9.4, "bad_endings": 2.5}
HISTORY = [
    {"stage": "cross_entropy", "epoch": 1, "loss": 3.0, "accuracy": 30.0, "val_cider": 40.0},
    {"stage": "cross_entropy", "epoch": 2, "loss": 2.0, "accuracy": 40.0, "val_cider": 50.0},
    {"stage": "scst", "epoch": 1, "loss": -0.4, "reward": 0.7, "val_cider": 60.0},
]


def attention(tokens=("a", "red", "circle"), kinds=("image", "encoder", "words")):
    count, chance = len(tokens), np.random.default_rng(0)
    maps = {
        "image": chance.random((count, 3, 4)),
        "encoder": chance.random((3, 4, 3, 4)),
        "words": np.tri(count) / np.arange(1, count + 1)[:, None],
    }
    return Attention(
        caption=" ".join(tokens),
        tokens=list(tokens),
        picture=draw(scene("any")),
        **{kind: weights if kind in kinds else None for kind, weights in maps.items()},
    )


def captioner(*arguments, **keywords):
    return SimpleNamespace(attention=lambda path, features: attention(*arguments, **keywords))


def details(scores, text="a shape", picture=None):
    """An image for each CIDEr in `scores`. One with None has no references."""
    return [
        {
            "id": str(number),
            "file_name": f"{text}-{number}.png",
            "path": str(picture) if picture else None,
            "references": [] if score is None else [f"See {text}."],
            "caption": f"{text} {number}",
            "scores": {} if score is None else {"CIDEr": score},
        }
        for number, score in enumerate(scores)
    ]


def summary(split, score, text):
    missing = ("SPICE",) if score is not None else (*METRICS, "SPICE")
    return {
        "data": text,
        "split": split,
        "official_splits": False,
        "images": 9,
        "decoding": "beam 3",
        "scores": dict.fromkeys(METRICS, score) | dict.fromkeys(missing),
        "unavailable": dict.fromkeys(missing, f"the reason for {split}"),
        "spice_categories": None,
        "statistics": STATISTICS,
        "warnings": [f"Beware of {text}"],
    }


def finished_run(folder, text="a shape", val=61.25, test=57.84, has_test=True):
    """A split whose score is None has no references."""
    run = Run(folder)
    run.write_recipe(recipe_of(None, {}))
    run.write_history(HISTORY)
    picture = folder / "picture.png"
    draw(scene("any")).save(picture)
    scores = {"val": val, "test": test} if has_test else {"val": val}
    run.write(
        "details.json",
        {
            split: details([value and value + n for n in range(9)], f"{split} {text}", picture)
            for split, value in scores.items()
        },
    )
    facts = {"model": text, "seed": 0, "parameters": 1234567, "device": "CPU, float32"}
    facts |= {"training_seconds": 300, "best": HISTORY[-1], "failed_images": {}, "test": None}
    run.write("metrics.json", facts | {s: summary(s, value, text) for s, value in scores.items()})
    return run


def comparison(baseline, variant, seeds=(0, 1)):
    """With one seed, it cannot tell."""
    can_tell = len(seeds) > 1
    pair = {"variant": variant, "baseline": baseline}
    interval = {"low": 1.25, "high": 6.75, "verdict": "better"}
    if not can_tell:
        interval = {"low": None, "high": None, "verdict": "cannot tell"}
    test = {"statistic": 4.5, "pvalue": 1e-5} if can_tell else {"statistic": None, "pvalue": None}

    def described(name, mean):
        score = {"mean": mean, "std": 0.7 if can_tell else None, "values": [mean] * len(seeds)}
        facts = {"name": name, "model": "lstnet", "decoding": "beam 3", "seeds": list(seeds)}
        facts |= {"parameters": 1234567, "training_seconds": 300, "statistics": STATISTICS}
        facts["spice_categories"] = {}
        return facts | {"scores": dict.fromkeys(METRICS, score) | {"SPICE": None}}

    return {
        "title": f"{variant} or not",
        "data": "demo",
        "split": "test",
        "images": 9,
        "official_splits": True,
        "confidence": 0.95,
        "verdict_metric": "CIDEr",
        "variants": [described(baseline, 53.1), described(variant, 57.1)],
        "differences": [pair | interval | {"metric": "CIDEr", "mean": 4.0}],
        "t_tests": [pair | test | {"metric": name} for name in METRICS],
        "conclusion": f"{variant}: {interval['verdict']}.",
        "notes": [f"A note on {variant}."],
    }
