"""Other libraries' ways to do the same work. Each function sets up, and gives the work to time."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import shapes

Work = Callable[[], Any]
PHOTO_BATCH = 8
SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
SMOLVLM_PROMPT = "Describe this image in one short sentence."
SMOLVLM_TOKENS = 30


def bart() -> tuple[Any, Any]:
    """A BART of the common shape, and the layer that takes features to its width."""
    import torch
    import transformers

    torch.set_num_threads(shapes.THREADS)
    torch.manual_seed(0)
    sizes = {"layers": shapes.LAYERS, "attention_heads": shapes.HEADS}
    sizes["ffn_dim"] = shapes.HIDDEN_WIDTH
    config = transformers.BartConfig(
        vocab_size=shapes.WORDS,
        d_model=shapes.WIDTH,
        activation_function="relu",
        max_position_embeddings=64,
        forced_eos_token_id=None,
        **{f"{part}_{key}": size for part in ("encoder", "decoder") for key, size in sizes.items()},
    )
    projection = torch.nn.Linear(shapes.CHANNELS, shapes.WIDTH)
    return transformers.BartForConditionalGeneration(config), projection


def transformers_decode(images: int) -> Work:
    import torch

    model, projection = bart()
    model.eval()
    features = torch.from_numpy(shapes.features(images)).flatten(1, 2)

    @torch.inference_mode()
    def work() -> None:
        found = model.generate(
            inputs_embeds=projection(features),
            num_beams=shapes.BEAM,
            min_new_tokens=shapes.STEPS,
            max_new_tokens=shapes.STEPS,
        )
        assert found.shape == (images, shapes.STEPS + 1)

    return work


def ctranslate2_decode(images: int) -> Work:
    import ctranslate2
    from ctranslate2.converters.transformers import BartLoader

    words = ["<s>", "<pad>", "</s>", "<unk>", *map(str, range(4, shapes.WORDS))]
    tokenizer = SimpleNamespace(
        get_vocab=lambda: {word: number for number, word in enumerate(words)},
        convert_ids_to_tokens=words.__getitem__,
        bos_token="<s>",
        eos_token="</s>",
        unk_token="<unk>",
    )
    model, _ = bart()
    model.config.normalize_before = False
    spec = BartLoader()(model.eval(), tokenizer)
    spec.validate()
    spec.optimize()
    with tempfile.TemporaryDirectory() as folder:
        spec.save(folder)
        translator = ctranslate2.Translator(
            folder, compute_type="float32", intra_threads=shapes.THREADS
        )
    sources = [words[4 + image :][: shapes.CELLS] for image in range(images)]

    def work() -> None:
        found = translator.translate_batch(
            sources,
            beam_size=shapes.BEAM,
            min_decoding_length=shapes.STEPS,
            max_decoding_length=shapes.STEPS,
        )
        assert len(found[0].hypotheses[0]) == shapes.STEPS

    return work


def transformers_train() -> Work:
    import torch

    model, projection = bart()
    optimizer = torch.optim.Adam([*model.parameters(), *projection.parameters()], 1e-4)
    features = torch.from_numpy(shapes.features(shapes.TRAIN_IMAGES)).flatten(1, 2)
    pairs = features.repeat_interleave(shapes.CAPTIONS, dim=0)
    labels = torch.from_numpy(shapes.full_captions()).flatten(0, 1).long()

    def work() -> None:
        optimizer.zero_grad()
        model(inputs_embeds=projection(pairs), labels=labels).loss.backward()
        optimizer.step()

    return work


def transformers_extract(backbone: str) -> Work:
    """The same network with random weights, which take as long as trained ones."""
    import torch
    import transformers

    torch.set_num_threads(shapes.THREADS)
    if backbone == "siglip":
        config = transformers.SiglipVisionConfig(vision_use_head=False)
        model = transformers.SiglipVisionModel(config).eval()
    else:
        model = transformers.ResNetModel(transformers.ResNetConfig()).eval()
    pictures = torch.from_numpy(shapes.pictures()).permute(0, 3, 1, 2).contiguous()
    return torch.inference_mode()(lambda: model(pixel_values=pictures / 127.5 - 1))


def blip_caption(photos: str, steps: int) -> Work:
    """Files to captions of `steps` tokens, by BLIP-base's network with random weights."""
    import numpy as np
    import torch
    import transformers
    from PIL import Image

    torch.set_num_threads(shapes.THREADS)
    # The published model's text decoder has 12 heads. Its other sizes are the class's defaults.
    config = transformers.BlipConfig(text_config={"num_attention_heads": 12})
    model = transformers.BlipForConditionalGeneration(config).eval()
    # The class starts its vision tower at 1e-10, and a CPU is slow with such tiny products.
    for weight in model.vision_model.parameters():
        if weight.ndim > 1:
            torch.nn.init.normal_(weight, std=0.02)
    size, paths = (config.vision_config.image_size,) * 2, sorted(Path(photos).iterdir())

    @torch.inference_mode()
    def caption(paths: list[Path]) -> None:
        for first in range(0, len(paths), PHOTO_BATCH):
            batch = [Image.open(path).convert("RGB") for path in paths[first:][:PHOTO_BATCH]]
            pixels = torch.from_numpy(np.stack([picture.resize(size) for picture in batch]))
            pixels = pixels.permute(0, 3, 1, 2).contiguous() / 127.5 - 1
            found = model.generate(pixels, num_beams=3, min_new_tokens=steps, max_new_tokens=steps)
            assert found.shape == (len(batch), steps + 1)

    caption(paths[:2])
    return lambda: caption(paths)


def smolvlm() -> Callable[[list[Path]], list[str]]:
    """Files to captions by SmolVLM-256M with its real weights, one tile and a greedy search."""
    import torch
    import transformers
    from PIL import Image

    torch.set_num_threads(shapes.THREADS)
    processor = transformers.AutoProcessor.from_pretrained(SMOLVLM, do_image_splitting=False)
    model = transformers.AutoModelForImageTextToText.from_pretrained(SMOLVLM, dtype=torch.float32)
    content = [{"type": "image"}, {"type": "text", "text": SMOLVLM_PROMPT}]
    prompt = processor.apply_chat_template(
        [{"role": "user", "content": content}], add_generation_prompt=True
    )

    def caption(paths: list[Path]) -> list[str]:
        captions = []
        for first in range(0, len(paths), PHOTO_BATCH):
            batch = [[Image.open(path).convert("RGB")] for path in paths[first:][:PHOTO_BATCH]]
            inputs = processor(text=[prompt] * len(batch), images=batch, return_tensors="pt")
            found = model.generate(**inputs, max_new_tokens=SMOLVLM_TOKENS, do_sample=False)
            answers = found[:, inputs["input_ids"].shape[1] :]
            captions += processor.batch_decode(answers, skip_special_tokens=True)
        return captions

    return caption


def smolvlm_caption(photos: str) -> Work:
    caption, paths = smolvlm(), sorted(Path(photos).iterdir())
    caption(paths[:2])
    return lambda: caption(paths)


def pycocoevalcap_reward() -> Work:
    """Its scorers with the references counted and the document frequencies made beforehand."""
    import copy
    import math

    from pycocoevalcap.bleu import bleu_scorer
    from pycocoevalcap.cider import cider_scorer

    def texts(images: list[list[list[int]]]) -> list[list[str]]:
        return [[" ".join(map(str, caption)) for caption in image] for image in images]

    references, candidates = texts(shapes.natural_captions(6000)), shapes.natural_captions(20, 1)
    corpus = cider_scorer.CiderScorer()
    corpus.crefs = [cider_scorer.cook_refs(image) for image in references]
    corpus.compute_doc_freq()
    bleu_references = [bleu_scorer.cook_refs(image) for image in references[:20]]
    pairs = [(image, text) for image, said in enumerate(texts(candidates)) for text in said]

    def work() -> None:
        cider, bleu = copy.copy(corpus), bleu_scorer.BleuScorer()
        cider.crefs = [corpus.crefs[image] for image, _ in pairs]
        cider.ctest = [cider_scorer.cook_test(text) for _, text in pairs]
        bleu.crefs = [bleu_references[image] for image, _ in pairs]
        bleu.ctest = [bleu_scorer.cook_test(text, bleu_references[i]) for i, text in pairs]
        assert math.isfinite(sum(cider.compute_cider()) + bleu.compute_score("closest")[0][3])

    return work
