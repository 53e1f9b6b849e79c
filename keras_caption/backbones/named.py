"""The built-in backbones."""

from keras_caption.backbones.pretrained import PretrainedFiles
from keras_caption.backbones.registry import register_backbone
from keras_caption.backbones.spec import BackboneSpec


@register_backbone(
    "resnet50", summary="ResNet-50 trained on ImageNet; 2048 channels; a 102 MB download"
)
def resnet50() -> PretrainedFiles:
    return PretrainedFiles("timm/resnet50.a1_in1k", "767268603ca0cb0bfe326fa87277f19c419566ef")


@register_backbone(
    "siglip",
    summary="SigLIP ViT-B/16 trained on image-text pairs; 768 channels; an 813 MB download",
)
def siglip() -> PretrainedFiles:
    return PretrainedFiles(
        "google/siglip-base-patch16-224", "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed"
    )


@register_backbone(
    "siglip2", summary="SigLIP 2 ViT-B/16, the starter's; 768 channels; a 1.5 GB download"
)
def siglip2() -> PretrainedFiles:
    return PretrainedFiles(
        "google/siglip2-base-patch16-224", "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2"
    )


@register_backbone("vit", summary="ViT-B/16 trained on ImageNet; 768 channels; a 346 MB download")
def vit() -> PretrainedFiles:
    return PretrainedFiles(
        "google/vit-base-patch16-224", "3f49326eb077187dfe1c2a2bb15fbd74e6ab91e3"
    )


@register_backbone(
    "dinov2", summary="DINOv2 ViT-S/14 trained with no labels; 384 channels; an 88 MB download"
)
def dinov2() -> PretrainedFiles:
    return PretrainedFiles("facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056")


@register_backbone(
    "patches", summary="Fixed features of pixel patches, for the demo and tests; no download"
)
def patches() -> BackboneSpec:
    return BackboneSpec(
        "patches", "patches", None, None, None, 56, "bilinear", (0.0,) * 3, (1.0,) * 3, 7, 256
    )


# What `resolve_backbone("siglip2", pooled=True)` gives, known without a download.
SIGLIP2_POOLED = BackboneSpec(
    "siglip2",
    "siglip",
    siglip2().source,
    siglip2().revision,
    checksum="612923381c76ec5a9bed335d1c48827e3f2e506ac31b044b63b2031fadee6a0b",
    image_size=224,
    resampling="bilinear",
    mean=(0.5,) * 3,
    std=(0.5,) * 3,
    grid=7,
    channels=768,
    attention_heads=12,
    pooled=True,
)
