"""Compare the backbones with transformers on real photographs.

    python benchmarks/check_backbones.py PHOTOS PEER_PYTHON [--backbones NAME...] [--limit N]

PEER_PYTHON is an interpreter with torch and transformers, which runs this file again as the peer.
The peer gets each photograph as our loader decodes it, because that applies color profiles, and
resizes and normalizes it itself. SigLIP's features include its pooling head's vector.
Exit status 1: a float32 feature differs by more than 3e-3.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

# On some photographs, transformers' ViT in float32 is itself 1.3e-3 from its float64.
TOLERANCE = 3e-3
GRID = 7
PRETRAINED = ["resnet50", "siglip", "siglip2", "vit", "dinov2"]
TIMM_TO_TRANSFORMERS = [
    (r"^conv1", "embedder.embedder.convolution"),
    (r"^bn1", "embedder.embedder.normalization"),
    (r"^layer(\d)\.", lambda found: f"encoder.stages.{int(found[1]) - 1}.layers."),
    (r"\.conv(\d)", lambda found: f".layer.{int(found[1]) - 1}.convolution"),
    (r"\.bn(\d)", lambda found: f".layer.{int(found[1]) - 1}.normalization"),
    (r"downsample\.0", "shortcut.convolution"),
    (r"downsample\.1", "shortcut.normalization"),
]


def timm_weights_in_transformers(folder: Path, architecture: str):
    """timm itself needs torchvision, so load its weights into the same network of transformers."""
    from safetensors.torch import load_file
    from transformers import ResNetConfig, ResNetModel

    resnet18 = {"layer_type": "basic", "depths": [2] * 4, "hidden_sizes": [64, 128, 256, 512]}
    model = ResNetModel(ResNetConfig(**{"resnet18": resnet18, "resnet50": {}}[architecture]))
    renamed = {}
    for name, tensor in load_file(folder / "model.safetensors").items():
        for pattern, replacement in TIMM_TO_TRANSFORMERS:
            name = re.sub(pattern, replacement, name)
        if not name.startswith("fc."):
            renamed[name] = tensor
    model.load_state_dict(renamed)
    return model


def peer_features(folder: Path, photos: list[str]) -> np.ndarray:
    import torch
    import transformers

    config = json.loads((folder / "config.json").read_text())
    images = [Image.open(photo) for photo in photos]
    if config.get("model_type") == "siglip":
        model = transformers.SiglipVisionModel.from_pretrained(folder)
        processor = transformers.SiglipImageProcessor.from_pretrained(folder)
    elif config.get("model_type") in ("vit", "dinov2"):
        model = transformers.AutoModel.from_pretrained(folder)
        processor = transformers.ViTImageProcessor.from_pretrained(folder, size=224)  # No crop.
    else:
        if "architecture" in config:
            model = timm_weights_in_transformers(folder, config["architecture"])
        else:
            model = transformers.ResNetModel.from_pretrained(folder)
        # ResNet's own processor crops. SigLIP's squashes, as we do.
        processor = transformers.SiglipImageProcessor(
            image_mean=[0.485, 0.456, 0.406], image_std=[0.229, 0.224, 0.225]
        )
    with torch.inference_mode():
        output = model.eval()(**processor(images, return_tensors="pt"))
        cells = output.last_hidden_state
        if config.get("model_type") == "siglip":
            cells = torch.cat([cells, output.pooler_output[:, None].expand_as(cells)], dim=2)
        elif cells.ndim == 3:
            cells = cells[:, 1:]  # Without the class token.
        if cells.ndim == 3:
            cells = cells.transpose(1, 2).unflatten(2, (round(cells.shape[1] ** 0.5), -1))
        return torch.nn.functional.adaptive_avg_pool2d(cells, GRID).permute(0, 2, 3, 1).numpy()


def compare(name: str, photos: list[str], peer_python: str, precisions: list[str]) -> bool:
    from keras_caption.backbones import load_backbone, resolve_backbone
    from keras_caption.images import load_image

    spec = resolve_backbone(name, GRID, pooled=resolve_backbone(name).family == "siglip")
    images = [load_image(photo) for photo in photos]
    with tempfile.TemporaryDirectory() as scratch:
        copies = [Path(scratch, f"{number}.bmp") for number in range(len(images))]
        for image, copy in zip(images, copies, strict=True):
            image.save(copy)
        result = Path(scratch, "features.npy")
        folder = spec.files().file("model.safetensors").parent
        subprocess.run([peer_python, __file__, "--peer", folder, result, *copies], check=True)
        expected = np.load(result)
    agrees = True
    for precision in precisions:
        backbone = load_backbone(spec, precision)
        pixels = np.stack([backbone.prepare(image) for image in images])
        found = np.asarray(backbone.network(pixels))
        largest = np.abs(found - expected).max()
        relative = np.linalg.norm(found - expected) / np.linalg.norm(expected)
        ours, theirs = (side.reshape(len(photos), -1) for side in (found, expected))
        lengths = np.linalg.norm(ours, axis=1) * np.linalg.norm(theirs, axis=1)
        cosine = ((ours * theirs).sum(axis=1) / lengths).min()
        print(
            f"| {name} | {precision} | {largest:.1e} | {relative:.1e} | {cosine:.5f} |", flush=True
        )
        agrees &= precision != "float32" or largest <= TOLERANCE
    return agrees


def main() -> int:
    if sys.argv[1:2] == ["--peer"]:
        folder, result, *photos = sys.argv[2:]
        np.save(result, peer_features(Path(folder), photos))
        return 0
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("photos", type=Path, help="a folder of JPEG files")
    parser.add_argument("peer_python", help="an interpreter with torch and transformers")
    parser.add_argument("--backbones", nargs="+", default=PRETRAINED)
    parser.add_argument("--precisions", nargs="+", default=["float32", "bfloat16"])
    parser.add_argument("--limit", type=int, default=50, help="use at most this many photographs")
    args = parser.parse_args()
    photos = sorted(str(path) for path in args.photos.rglob("*.jpg"))[: args.limit]
    if not photos:
        parser.error(f"{args.photos} holds no .jpg file")
    print("| Backbone | Precision | Largest difference | Relative error | Lowest cosine |")
    print("|---|---|---|---|---|")
    results = [compare(name, photos, args.peer_python, args.precisions) for name in args.backbones]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
