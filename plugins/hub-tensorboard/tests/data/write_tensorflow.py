"""Wrote the folder `tensorflow`, with TensorFlow 2.22.1 and Keras 3.16.0."""

import socket
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from tensorboard.plugins.hparams import api as hp

with tf.summary.create_file_writer("tensorflow/by_hand").as_default():
    hp.hparams({"lr": 0.5, "act": "gelu", "amp": True})
    for step in range(3):
        tf.summary.scalar("loss", 1 - step / 4, step)
    tf.summary.text("note", "héllo", 1)
    tf.summary.image("digits", np.zeros((2, 2, 3, 1)), 1)
    tf.summary.audio("voice", np.zeros((1, 8, 1), np.float32), 8000, 1)
    tf.summary.histogram("weights", np.arange(10.0), 2, buckets=3)
    tf.summary.histogram("constant", np.ones(4), 2, buckets=3)
    tf.summary.write("raw", [1, 2], 2)

model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1, kernel_initializer="zeros")])
model.compile(keras.optimizers.SGD(0.125), "mse")
x, y = np.zeros((2, 1)), np.ones((2, 1))
callback = keras.callbacks.TensorBoard("tensorflow/keras")
model.fit(x, y, epochs=3, validation_data=(x, y), callbacks=[callback], verbose=0)

for path in list(Path("tensorflow").rglob("*tfevents*")):
    path.rename(path.with_name(path.name.replace(socket.gethostname(), "host")))
