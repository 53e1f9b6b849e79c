"""`python -m keras_caption` is the command line."""

import sys

from keras_caption.cli import main

if __name__ == "__main__":
    sys.exit(main())
