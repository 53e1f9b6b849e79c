"""Compute the mean vectors that match scores are centered on: python tools/fit_match_means.py DATA

The package's are from the first 500 training pictures of coco6k, and the first caption of each.
"""

import argparse

import numpy as np

from keras_caption.data import load_dataset
from keras_caption.inference.matching import Matcher
from keras_caption.metrics.match import MEANS, unit

PICTURES = 500


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", help="everyday photographs with captions, in any known layout")
    examples = load_dataset(parser.parse_args().data).split("train")[:PICTURES]
    matcher = Matcher()
    pictures, _ = matcher.vectors_of_examples(examples)
    texts = matcher.text_vectors([example.captions[0] for example in pictures])
    sides = np.array([list(pictures.values()), texts])
    np.save(MEANS, unit(sides).mean(axis=1).astype(np.float32))
    print(f"Wrote the means of {len(texts):,} pictures and captions to {MEANS}")


if __name__ == "__main__":
    main()
