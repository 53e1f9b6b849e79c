"""The command line, on a machine that has two logical processors."""

import sys

import tensorflow as tf

from keras_caption.cli import main

if __name__ == "__main__":
    (cpu,) = tf.config.list_physical_devices("CPU")
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    sys.exit(main())
