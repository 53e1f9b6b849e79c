"""Compare the text tower, the pooling head and the match score with transformers.

    python benchmarks/check_match.py DATA PEER_PYTHON [--limit N]

DATA is photographs with captions, in any layout that `--data` reads. Every picture is scored with
the first caption of every picture, and with some texts in other scripts. PEER_PYTHON is an
interpreter with torch and transformers, which runs this file again as the peer. The peer gets the
pictures as our loader decodes them, and resizes, tokenizes and scores by itself.
Exit status 1: a difference is over its tolerance.
"""

import argparse
import json
import subprocess
import sys
import tempfile

import numpy as np
from PIL import Image

# A picture's vector passes through float16 on its way to a score, as all features do.
TOLERANCES = {"Image vector": 1e-3, "Text vector": 1e-3, "Match score": 2e-3}
OTHER_TEXTS = ["Un café à 3,50 €.", "一只狗在草地上跑。", "Собака бежит по траве."]


def peer_results(job: dict) -> dict[str, np.ndarray]:
    import torch
    import transformers

    model = transformers.AutoModel.from_pretrained(job["folder"]).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(job["folder"])
    processor = transformers.SiglipImageProcessor.from_pretrained(job["folder"])
    texts = [text.lower() for text in job["texts"] + job["empty"]]
    ids = tokenizer(texts, padding="max_length", max_length=64, return_tensors="pt").input_ids
    pixels = processor(list(map(Image.open, job["pictures"])), return_tensors="pt").pixel_values
    with torch.inference_mode():
        output = model(input_ids=ids, pixel_values=pixels)
        picture_mean, text_mean = torch.from_numpy(np.load(job["means"]))
        fits = (output.image_embeds - picture_mean / 2) @ (output.text_embeds - text_mean / 2).T
        fits, empty = fits.split([len(job["texts"]), len(job["empty"])], dim=1)
        margins = fits - empty.amax(dim=1, keepdim=True).clamp(min=job["floor"])
        return {
            "Image vector": output.vision_model_output.pooler_output.numpy(),
            "Text vector": output.text_model_output.pooler_output[: len(job["texts"])].numpy(),
            "Match score": torch.sigmoid(job["slope"] * (margins - job["middle"])).numpy(),
        }


def ask_peer(peer_python: str, pictures: list[Image.Image], texts: list[str]) -> dict:
    from keras_caption.inference.matching import MATCH_BACKBONE
    from keras_caption.metrics import match

    with tempfile.TemporaryDirectory() as scratch:
        copies = [f"{scratch}/{number}.bmp" for number in range(len(pictures))]
        for picture, copy in zip(pictures, copies, strict=True):
            picture.save(copy)
        job = {
            "folder": str(MATCH_BACKBONE.files().file("model.safetensors").parent),
            "pictures": copies,
            "texts": texts,
            "empty": [f"{text}." for text in match.EMPTY_TEXTS],
            "means": str(match.MEANS),
            "floor": match.EMPTY_FLOOR,
            "slope": match.SLOPE,
            "middle": match.MIDDLE,
        }
        result = f"{scratch}/result.npz"
        command = [peer_python, __file__, "--peer", result]
        subprocess.run(command, input=json.dumps(job), text=True, check=True)
        with np.load(result) as arrays:
            return dict(arrays)


def our_results(pictures: list[Image.Image], texts: list[str]) -> dict[str, np.ndarray]:
    from keras_caption.inference.matching import Matcher

    matcher = Matcher()
    pixels = np.stack(list(map(matcher.backbone.prepare, pictures)))
    features = np.asarray(matcher.backbone.network(pixels))
    stored = matcher.image_vectors(features.astype(np.float16))
    scores = matcher.scores(stored.repeat(len(texts), 0), texts * len(pictures))
    return {
        "Image vector": matcher.image_vectors(features),
        "Text vector": matcher.text_vectors(texts),
        "Match score": scores.reshape(len(pictures), len(texts)),
    }


def main() -> int:
    if sys.argv[1:2] == ["--peer"]:
        np.savez(sys.argv[2], **peer_results(json.load(sys.stdin)))
        return 0
    from keras_caption.data import load_dataset
    from keras_caption.images import load_image

    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", help="photographs with captions")
    parser.add_argument("peer_python", help="an interpreter with torch and transformers")
    parser.add_argument("--limit", type=int, default=8, help="use at most this many photographs")
    args = parser.parse_args()
    examples = load_dataset(args.data).examples[: args.limit]
    pictures = [load_image(example.path) for example in examples]
    texts = [f"{' '.join(e.captions[0].split()).rstrip('. ')}." for e in examples] + OTHER_TEXTS
    expected, found = ask_peer(args.peer_python, pictures, texts), our_results(pictures, texts)
    print(f"{len(pictures)} photographs, {len(texts)} texts")
    print("| Of | Largest difference | Largest value |\n|---|---|---|")
    differences = {name: np.abs(found[name] - expected[name]).max() for name in TOLERANCES}
    for name, difference in differences.items():
        print(f"| {name} | {difference:.1e} | {np.abs(expected[name]).max():.3g} |")
    return 0 if all(differences[name] <= most for name, most in TOLERANCES.items()) else 1


if __name__ == "__main__":
    sys.exit(main())
