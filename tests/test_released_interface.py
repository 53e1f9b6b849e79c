"""Programs and command lines that were written against release 0.1.0 keep working.

The names, arguments, flags and recipe keys that its manual shows are used here, spelled as they
were then. Change one only together with an upgrade step in the changelog.
"""

import contextlib
import importlib
import inspect
import json
import shlex
import shutil
from pathlib import Path
from unittest import mock

import h5py
import keras
import numpy as np
import pytest
import yaml
from PIL import Image

import keras_caption as kc
from keras_caption.cli import main
from keras_caption.data import write_split_lists
from keras_caption.images import load_image
from keras_caption.metrics import FAST_METRICS, Reward, caption_statistics
from keras_caption.metrics.significance import compare_variants, paired_t_test
from keras_caption.text import END, START, detokenize, tokenize
from tests.backbones.checkpoints import TinyResNet
from tests.formats.samples import FORMAT_1
from tests.own_model import OwnModel

NAMES = {
    "": "CaptionError CaptionModel Captioner Experiment Run compare create_model layers "
    "list_models load_dataset register_model score __version__",
    ".backbones": "PRECISIONS BackboneSpec list_backbones load_backbone resolve_backbone",
    ".data": "SPLITS DataOptions Dataset Example Problem load_dataset write_split_lists",
    ".images": "load_image",
    ".layers": "LocalitySensitiveAttention LocalitySensitiveFusion PermuteSoftmaxAttention",
    ".metrics": "FAST_METRICS METRICS Reward Scores caption_statistics is_bad_ending score",
    ".metrics.significance": "Difference TTest compare_variants paired_t_test",
    ".models": "create_model list_models model_entry register_model",
    ".text": "END MODES PAD SPECIAL_COUNT START UNKNOWN Vocabulary detect_mode detokenize tokenize",
}
# The calls below name their arguments. This holds their order and their defaults too.
SIGNATURES = {
    kc.Captioner.load: "path=None, *, backbone_weights=None",
    kc.Experiment: "model=None, data=None, *, config=None, images=None, backbone=None, "
    "features=None, init_from=None, seed=None, settings=None, out=None, resume=False, "
    "overwrite=False, verbose=False",
    kc.compare: "subjects=(), *, models=(), data=None, config=None, images=None, backbone=None, "
    "features=None, settings=None, seeds=None, baseline=None, split=None, out=None, "
    "overwrite=False, verbose=False",
    kc.create_model: "name, vocabulary_size, feature_shape=(7, 7, 2048), max_length=40, "
    "precision='float32'",
    kc.register_model: "name, *, summary='', backbone='siglip', family=None",
    kc.CaptionModel.__init__: "self, vocabulary_size, feature_shape, max_length",
    kc.load_dataset: "source, images=None, *, need_images=True",
    kc.score: "predictions, references, *, mode=None, metrics=None",
    kc.layers.LocalitySensitiveAttention.__init__: "self, branches=('identity', '1x1', '3x3'), "
    "depthwise=False, fused=False",
    kc.layers.LocalitySensitiveFusion.__init__: "self, distance=1, weight=0.2, use_batch_norm=True",
    kc.layers.PermuteSoftmaxAttention.__init__: "self, max_length=None, rescale=False",
    Reward: "references, cider_weight=1.0, bleu_weight=1.0, count_end=True",
    caption_statistics: "captions, mode=None",
    compare_variants: "runs, confidence=0.95, baseline=None",
    tokenize: "text, mode='words'",
    detokenize: "tokens, mode='words'",
    write_split_lists: "dataset, folder",
}
MODELS = ["lstnet", "transformer", "merge-lstm", "merge-attn-before", "merge-attn-after"]
RECIPES = """default-merge default-transformer demo-merge demo-transformer flickr8k-resnet50
    flickr8k-siglip paper-coco paper-flickr30k paper-flickr8k paper-merge"""
STUDIES = """lstnet-flickr8k lstnet-table-4 lstnet-table-5 lstnet-table-6 lstnet-table-7
    lstnet-table-8 lstnet-table-9 lstnet-table-10 lstnet-table-11 merge-figures-2-3
    merge-flickr8k"""

RECIPE = yaml.safe_load("""
model: own
architecture: {width: 4, dropout: 0.1, batch_norm: false}
init_from: null
seed: 3
data: {source: table.txt, images: photos, limit: 3, format: table, split_lists: lists,
       image_column: p, caption_columns: [q], split_column: r, delimiter: ";", encoding: utf-16}
features: {backbone: resnet, grid: 2, precision: float32, file: null}
text: {mode: words, min_count: 1, max_length: 6}
augmentation: {mirror: true, crop: 0.9, rotation: 5, channel_dropout: 0.1}
cross_entropy: {epochs: 1, batch_size: 4, optimizer: adamw, learning_rate: 0.03, schedule: constant,
                warmup_epochs: 0.5, milestones: {1: 0.02}, weight_decay: 0.01, betas: [0.8, 0.9],
                clip_norm: 2, averaging: 0.5, patience: 2,
                label_smoothing: 0.2, captions_per_image: 2}
scst: {epochs: 1, batch_size: 4, optimizer: rmsprop, learning_rate: 0.001, schedule: constant,
       warmup_epochs: 0.5, milestones: {1: 0.002}, weight_decay: 0.01, betas: [0.8, 0.9],
       clip_norm: 0, averaging: 0.5, patience: 2, candidates: sample, count: 2,
       baseline: leave-one-out, cider_weight: 2, bleu_weight: 0.5, count_end: false}
decoding: {method: beam, beam_size: 2, n_best: 1, max_length: 5, min_length: 2, length_penalty: 1,
           no_repeat_ngram: 2, temperature: 1, top_k: 0, top_p: 1, seed: 0}
scoring: {metrics: [BLEU-4, CIDEr], test: true}
runtime: {precision: float32, xla: false, strategy: single, accumulation: 2, checkpoint_minutes: 1}
""")
ARCHITECTURES = yaml.safe_load("""
lstnet: {width: 8, heads: 2, hidden_width: 6, encoder_layers: 3, decoder_layers: 1, dropout: 0.3,
         tie_embeddings: true, pooled_grid: 2, relative_positions: false, absolute_positions: false,
         lsa: true, lsa_branches: [identity, 3x3], lsa_arrangement: before, lsa_depthwise: true,
         lsa_fused: false, fusion: lsf, fusion_weight: 0.5, fusion_batch_norm: false,
         shift_distance: 0}
merge-attn-after: {placement: before, image_width: 4, embedding_width: 5, embedding_range: 0.5,
                   text_units: 6, text_width: 7, merge_units: 8, dropout: 0.3,
                   rescale_attention: true}
""")
CHOICES = {
    "architecture.fusion": "none mlp sum conv fpn lsf",
    "architecture.lsa_arrangement": "after before beside",
    "data.format": "flickr karpathy coco imagefolder table jsonl sidecar",
    "features.precision": "float32 bfloat16 float16",
    "text.mode": "auto words characters",
    "cross_entropy.optimizer": "adamw rmsprop",
    "cross_entropy.schedule": "cosine constant",
    "scst.candidates": "beam sample",
    "scst.baseline": "mean leave-one-out greedy",
    "decoding.method": "beam greedy sample",
    "runtime.precision": "auto float32 mixed_float16 mixed_bfloat16",
    "runtime.strategy": "auto single mirrored multi-worker",
    "runtime.xla": "auto",
}
QUICK = {
    "cross_entropy": {"epochs": 1},
    "scst": {"epochs": 0},
    "decoding": {"method": "greedy", "max_length": 3},
    "scoring": {"metrics": ["CIDEr"]},
    "runtime": {"precision": "float32"},
}

READING = (
    "--images photos --data-format table --split-lists lists --image-column p "
    "--caption-columns q --split-column r --delimiter ; --encoding utf-16"
)
LOADING = "--plugin tests.own_model --backbone-weights resnet"
LENGTHS = "--max-length 5 --min-length 2 --length-penalty 1 --no-repeat-ngram 2"
BEAM = f"--method beam --beam-size 2 {LENGTHS}"
SAMPLE = "--method sample --temperature 0.8 --top-k 5 --top-p 0.9 --seed 1"
TRAINING = f"--data table.txt {READING} --plugin tests.own_model --config quick.yaml"
# Each command line, with some of what it prints.
COMMANDS = {
    "models --plugin tests.own_model": "own",
    f"inspect table.txt {READING} --json --check-images": '"images": 9',
    f"extract --data table.txt {READING} --backbone resnet --grid 2 --precision float32 "
    "--mirrored": "9 images",
    "train --out run --resume": "run/model.keras",
    f"caption photos --model run --model run {LOADING} {BEAM} --n-best 2 "
    "--format jsonl": '"candidates"',
    f"caption photos --model run {SAMPLE} --format text": "test-0000.png\t",
    f"evaluate --data table.txt {READING} --model run run {LOADING} {BEAM} --split val "
    "--metrics CIDEr --out val.json --overwrite --json": '"split": "val"',
    f"evaluate --data table.txt {READING} --model imported --features grids.hdf5 {SAMPLE} "
    "--split all --metrics CIDEr": "9 images",
    f"evaluate --data table.txt {READING} --predictions run/predictions.json --split test "
    "--tokens words --metrics BLEU-1 BLEU-2 BLEU-3 BLEU-4 ROUGE-L CIDEr": "ROUGE-L",
}
EXPORT = f"{LOADING} {BEAM} --n-best 2 --format savedmodel --out saved --overwrite --check photos"
# Accepted, and then refused for a file that is not there. The work itself has tests of its own.
PARSED = [
    f"train {TRAINING} --backbone resnet --init-from missing",
    "caption missing --format csv",
    "caption missing --format coco",
    f"export missing {SAMPLE} --format onnx --int8 --out a.onnx",
    f"export missing {EXPORT}",
    "export missing --format litert --out a.tflite",
    "evaluate --data missing --model missing --split train --metrics METEOR SPICE",
    "evaluate --data missing --predictions missing --tokens characters",
    "compare missing NAME=missing --split test",
    f"compare --models own merge-lstm {TRAINING} --backbone missing",
    f"compare --models own merge-lstm {TRAINING} --features missing --data missing --seeds 2 "
    "--baseline own --split val --set seed=1 --out compared --overwrite",
]


@pytest.fixture(scope="module", autouse=True)
def users_files(tmp_path_factory):
    """Work in a folder with a data set, a backbone, imported features and two runs."""
    folder = tmp_path_factory.mktemp("released")
    # Drawing takes most of a report's time, and tests/reports checks it.
    with contextlib.chdir(folder), mock.patch("matplotlib.figure.Figure.savefig"):
        shutil.copytree(FORMAT_1 / "data", "photos", ignore=shutil.ignore_patterns("*.csv"))
        data = kc.load_dataset(FORMAT_1 / "data")
        rows = [
            f"{example.file_name};{caption};{example.split}\n"
            for example in data.examples
            for caption in example.captions
        ]
        Path("table.txt").write_text("".join(["p;q;r\n", *rows]), "utf-16")
        write_split_lists(dataset=data, folder="lists")
        TinyResNet().save(Path("resnet"))
        with h5py.File("grids.hdf5", "w") as file:
            for number, example in enumerate(data.examples):
                file[f"{example.path.stem}_grids"] = np.full((4, 3), number, "float32")
        Path("every-key.yaml").write_text(yaml.safe_dump({"extends": None} | RECIPE))
        Path("quick.yaml").write_text(yaml.safe_dump(QUICK))
        kc.Experiment(config="every-key.yaml", out="run").run()
        train = f"train --model own {TRAINING} --features grids.hdf5 --set text.min_count=1"
        assert main(shlex.split(f"{train} --seed 1 --out imported --overwrite --quiet")) == 0
        yield


@pytest.mark.parametrize("module", NAMES)
def test_names(module):
    imported = importlib.import_module(f"keras_caption{module}")
    assert [name for name in NAMES[module].split() if not hasattr(imported, name)] == []


@pytest.mark.parametrize("function", SIGNATURES, ids=lambda function: function.__qualname__)
def test_order_and_defaults_of_arguments(function):
    released = inspect.signature(eval(f"lambda {SIGNATURES[function]}: None")).parameters
    present = inspect.signature(function).parameters
    for position, (name, parameter) in enumerate(released.items()):
        assert present[name].default == parameter.default
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
            assert (list(present)[position], present[name].kind) == (name, parameter.kind)
    for name in present.keys() - released.keys():
        is_variadic = str(present[name]).startswith("*")
        assert is_variadic or present[name].default is not inspect.Parameter.empty


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command[:40])
def test_command_lines(command, capsys):
    assert main(shlex.split(command)) == 0
    assert COMMANDS[command] in "".join(capsys.readouterr())


@pytest.mark.parametrize("command", PARSED, ids=lambda command: command[:40])
def test_other_flags_and_choices(command, capsys):
    assert main([*shlex.split(command), "--quiet"]) == 2
    assert "missing" in capsys.readouterr().err


@pytest.mark.slow
def test_export(capsys):
    assert main(shlex.split(f"export run {EXPORT}")) == 0
    assert "9 of 9" in capsys.readouterr().out


def test_flags_that_write_beside_a_picture(tmp_path):
    photo = shutil.copy("photos/test-0000.png", tmp_path / "a.png")
    flags = ["--format", "sidecar", "--attention", str(tmp_path / "maps"), "--overwrite"]
    assert main(["caption", str(photo), "--model", str(FORMAT_1 / "merge-attn-after"), *flags]) == 0
    assert (tmp_path / "a.txt").read_text() and list(tmp_path.glob("maps/*.png"))


def test_names_of_models_backbones_recipes_and_studies(capsys):
    assert main(["models"]) == 0
    listed = {line.split()[0] for line in capsys.readouterr().out.splitlines() if line}
    assert {*MODELS, "resnet50", "siglip", "patches", *RECIPES.split(), *STUDIES.split()} <= listed
    assert set(MODELS) <= set(kc.list_models())


def test_every_recipe_key_is_taken_and_saved():
    saved = yaml.safe_load(Path("run/config.yaml").read_text())
    for key, value in RECIPE.items():
        if not isinstance(value, dict):
            assert saved[key] == value
            continue
        for name, expected in value.items():
            found = saved[key][name]
            if name == "milestones":
                found = {int(epoch): rate for epoch, rate in found.items()}
            elif name in ("source", "images", "split_lists", "backbone"):
                found = Path(found).name
            assert found == expected, f"{key}.{name}"


@pytest.mark.parametrize("key", CHOICES)
def test_every_choice_in_a_recipe(key):
    section, name = key.split(".")
    for choice in CHOICES[key].split():
        recipe = kc.Experiment("lstnet", "photos", settings={key: choice}).recipe
        assert recipe.model_dump()[section][name] == choice


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_every_key_of_an_architecture(name):
    options = ARCHITECTURES[name]
    recipe = kc.Experiment(name, settings={"architecture": options}).recipe
    assert recipe.architecture.items() >= options.items()
    model = kc.create_model(
        name=name,
        vocabulary_size=9,
        feature_shape=(4, 4, 3),
        max_length=5,
        precision="float32",
        **options,
    )
    assert model((np.ones((2, 4, 4, 3)), np.ones((2, 3, 4), "int32"))).shape == (2, 3, 4, 9)


def test_experiment_and_run():
    arguments = {
        "model": "own",
        "data": "table.txt",
        "config": "every-key.yaml",
        "images": "photos",
        "backbone": "resnet",
        "features": None,
        "init_from": None,
        "seed": 3,
        "settings": {"scst.epochs": 1},
    }
    experiment = kc.Experiment(**arguments, out="run", resume=True, overwrite=False, verbose=False)
    run = experiment.run()
    assert isinstance(run, kc.Run) and run.is_started and run.is_finished
    assert run.recipe == experiment.recipe == kc.Run(path="run").recipe
    for path in (run.model_path, run.report_path, run.checkpoint_path):
        assert path.is_file() and path.is_relative_to(run.path)
    assert run.metrics["test"]["images"] == len(run.details["test"]) == 3
    assert [row["stage"] for row in run.history] == ["cross_entropy", "scst"]
    assert isinstance(run.captioner(), kc.Captioner)


@pytest.mark.slow
def test_compare():
    study = {
        "title": "Widths",
        "seeds": 2,
        "baseline": "wide",
        "config": "demo-transformer",
        "shared": {"model": "own", "data": RECIPE["data"]},
        "variants": {"wide": {"architecture.width": 8}, "narrow": {"architecture.width": 4}},
    }
    Path("study.yaml").write_text(yaml.safe_dump(study))
    result = kc.compare(
        subjects="study.yaml",
        models=(),
        data="table.txt",
        config="quick.yaml",
        images="photos",
        backbone=None,
        features="grids.hdf5",
        settings={"seed": 5},
        seeds=1,
        baseline="narrow",
        split="val",
        out="widths",
        overwrite=True,
        verbose=False,
    )
    assert [run.recipe.seed for runs in result.runs.values() for run in runs] == [5, 5]
    assert result.summary == json.loads((result.path / "comparison.json").read_text())
    assert result.summary.keys() >= {"variants", "differences", "t_tests", "conclusion", "notes"}
    assert result.report_path.is_file() and not result.failed_images
    assert "narrow" in str(result)


def test_captioner():
    captioner = kc.Captioner.load(path=["run/model.keras"], backbone_weights="resnet")
    photo = "photos/test-0000.png"
    picture = load_image(source=photo)
    caption = captioner.caption(images=photo)
    assert captioner.caption(images=[photo, picture, np.asarray(picture)]) == [caption] * 3
    ((best,),) = captioner.candidates(images=[photo])
    assert best.caption == caption and best.score < 0
    found, error = captioner.stream(images=[photo, "missing.png"])
    assert found == [best] and isinstance(error, kc.CaptionError)

    decoding = captioner.decoding(**RECIPE["decoding"])
    assert decoding.model_dump().items() >= RECIPE["decoding"].items()
    (spec,) = captioner.backend.backbone_specs()
    assert len(captioner.search(features=[np.ones((2, *spec.shape))], decoding=decoding)) == 2

    attention = captioner.attention(image=photo)
    assert attention.caption == caption == detokenize(tokens=attention.tokens, mode="words")
    assert isinstance(attention.picture, Image.Image)
    assert attention.image is attention.encoder is attention.words is None
    with pytest.raises(kc.CaptionError, match="attention"):
        attention.figures()


def test_the_model_contract():
    options = {"summary": "A test's model", "backbone": "patches", "family": None, "width": 4}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("keras_caption.models.registry._entries", {})
        assert kc.register_model(name="mine", **options)(OwnModel) is OwnModel
        model = kc.create_model("mine", 9, (2, 2, 3), 5)
    assert (model.vocabulary_size, model.feature_shape, model.max_length) == (9, (2, 2, 3), 5)
    tokens = keras.ops.full((1, 2, 1), START, "int32")
    memory = model.encode(features=keras.ops.ones((1, 2, 2, 3)), training=False)
    logits = model.decode(memory=memory, tokens=tokens, training=False)
    picked = model.decode_at(memory, tokens, positions=np.array([1]), training=False)
    np.testing.assert_allclose(picked[0], logits[0, 1, 0], atol=1e-6)
    for start in (model.init_state, model.init_growing_state):
        state = start(memory=memory, hypotheses=2, max_length=5)
        state = model.reorder(state=state, parents=keras.ops.zeros((1, 2), "int32"))
        stepped, _ = model.step(memory=memory, state=state, tokens=tokens[..., 0], index=0)
        np.testing.assert_allclose(stepped, logits[:, :, 0], atol=1e-6)
    assert not model.attention(memory=memory, tokens=tokens)
    assert model.for_inference() is model


def test_layers():
    grid, sequence = np.ones((1, 3, 3, 4), "float32"), np.ones((1, 3, 4), "float32")
    lsa = kc.layers.LocalitySensitiveAttention(branches=("3x3",), depthwise=True, fused=False)
    np.testing.assert_allclose(lsa(grid, training=False), lsa.reparameterized()(grid), atol=1e-5)
    lsf = kc.layers.LocalitySensitiveFusion(distance=1, weight=0.5, use_batch_norm=False)
    assert lsf([grid] * 3, training=False).shape == grid.shape
    attention = kc.layers.PermuteSoftmaxAttention(max_length=3, rescale=True)
    assert attention(sequence, lengths=np.array([2]), mask=None).shape == sequence.shape


def test_data_sets():
    options = RECIPE["data"].copy()
    del options["limit"]
    dataset = kc.load_dataset(need_images=False, **options)
    example = dataset.split(name="test")[0]
    assert dataset.find(image_id=example.id) == example
    assert example.path.name == example.file_name and example.captions and example.split == "test"
    assert (dataset.format, len(dataset.examples), dataset.official_splits) == ("table", 9, True)
    assert dataset.name and dataset.fingerprint() and isinstance(dataset.notes, tuple)

    Path("faulty.csv").write_text("image,caption\ntest-0000.png,a red circle\ntest-0001.png,\n")
    problem = kc.load_dataset("faulty.csv", "photos").problems[0]
    assert (problem.kind, Path(problem.file).name, problem.line) == (
        "empty caption",
        "faulty.csv",
        3,
    )
    assert problem.message in str(problem)


def test_scores():
    captions = {"a": "a dog runs on grass", "b": "two cats sleep in bed"}
    references = {image: [caption] for image, caption in captions.items()}
    scores = kc.score(
        predictions=captions, references=references, mode="words", metrics=FAST_METRICS
    )
    assert scores["CIDEr"] == scores.per_image["CIDEr"]["a"] == pytest.approx(1000)
    assert list(scores) == list(FAST_METRICS) and scores.warnings
    assert not scores.unavailable and not scores.spice_categories
    statistics = caption_statistics(captions=["a man with a", "a dog"], mode="words")
    assert statistics == {"distinct": 100, "mean_length": 3, "bad_endings": 50}
    assert tokenize(text="A dog.", mode="words") == ["a", "dog"]

    ids = [[[4, 5, 6]], [[7, 8, 9]]]
    reward = Reward(references=ids, cider_weight=1, bleu_weight=0, count_end=True)
    assert reward(image_indices=[0], candidates=[[[4, 5, 6, END]]]).item() == pytest.approx(10)


def test_significance():
    test = paired_t_test(a=[3, 5, 4, 6], b=[2, 3, 3, 4])
    assert test.statistic > 0 and test.pvalue < 0.05
    runs = {"old": [[1, 2], [2, 3], [1, 3]], "new": [[21, 22], [22, 24], [21, 23]]}
    (pair,) = compare_variants(runs=runs, confidence=0.9, baseline="old")
    assert (pair.variant, pair.baseline, pair.verdict) == ("new", "old", "better")
    assert pair.low < pair.mean < pair.high
