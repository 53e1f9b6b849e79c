"""Compute the vectors of keras_caption/names/names.tsv: python tools/embed_names.py"""

import itertools

import numpy as np

from keras_caption.inference.matching import Matcher, image_vectors
from keras_caption.metrics.match import unit
from keras_caption.names.name_list import Name, article_for, built_in_names
from keras_caption.names.recognizer import VECTORS_FILE, name_vectors

# Never said. They are there so that any image of any person matches one of them before it matches
# an animal.
PEOPLE = """
person, man, woman, boy, girl, child, baby, toddler, teenager, old man, old woman, young man, young
woman, couple, family, group of people, crowd, portrait of a man, portrait of a woman, portrait of a
child, human face, selfie, smiling person, man with a beard, man making a funny face, person lying
down, person sleeping, person eating, person dancing, person swimming, person in a costume, person
with face paint, shirtless man, person in swimwear, person in underwear, hand, foot, human eye,
human mouth, human hair, human body, worker, athlete, soldier, bride and groom, black man, black
woman, black child, white man, white woman, asian man, asian woman, indian man, indian woman
"""


def people(matcher: Matcher) -> np.ndarray:
    texts = " ".join(PEOPLE.split()).split(", ")
    names = [Name(text, article=article_for(text)) for text in texts]
    return name_vectors(names, matcher.encode_texts)


def blank_images(matcher: Matcher) -> np.ndarray:
    colors = [*itertools.product((0, 128, 255), repeat=3), (48,) * 3, (200,) * 3, (240,) * 3]
    side = matcher.spec.image_size
    images = np.array([np.full((side, side, 3), color, "uint8") for color in colors])
    return unit(image_vectors(matcher.backbone.features(images)))


if __name__ == "__main__":
    matcher = Matcher()
    vectors = {
        "names": name_vectors(built_in_names(), matcher.encode_texts),
        "people": people(matcher),
        "blank": blank_images(matcher),
    }
    np.savez(VECTORS_FILE, **{key: each.astype("float16") for key, each in vectors.items()})
