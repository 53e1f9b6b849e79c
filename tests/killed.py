"""The command line, killed outright: `python -m tests.killed PLACE COUNT COMMAND...`.

It dies at the COUNT-th "step", in the middle of the COUNT-th "save" of any file, or COUNT
milliseconds "after" its first step.
"""

import itertools
import os
import signal
import sys
import threading

from keras_caption.cli import main
from keras_caption.training.stage import StageRunner


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def arm(place, count):
    calls, step, fsync = itertools.count(1), StageRunner.step, os.fsync

    def fatal_step(*arguments):
        result, call = step(*arguments), next(calls)
        if place == "after" and call == 1:
            threading.Timer(count / 1000, die).start()
        if place == "step" and call == count:
            die()
        return result

    def fatal_fsync(file):
        if next(calls) == count:
            os.ftruncate(file, os.fstat(file).st_size // 2)
            die()
        fsync(file)

    if place == "save":
        os.fsync = fatal_fsync
    else:
        StageRunner.step = fatal_step


if __name__ == "__main__":
    arm(sys.argv[1], int(sys.argv[2]))
    sys.exit(main(sys.argv[3:]))
