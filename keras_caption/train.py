"""`python -m keras_caption.train` is the `train` command."""

import sys

from keras_caption.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
