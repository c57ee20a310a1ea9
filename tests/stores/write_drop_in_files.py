"""Writes what a release's classes save by themselves: `python -m tests.stores.write_drop_in_files EMPTY_FOLDER`."""

import os
import sys
import tarfile
from pathlib import Path

import numpy as np

import rlathlon
from rlathlon.algorithms import DQN, SmallCNN


def main():
    archive = Path(__file__).with_name("format-1-drop-in.tar.xz").absolute()
    os.chdir(sys.argv[1])
    env = rlathlon.make("ple/Catcher", observation="pixels", frame_size=16)
    extractor = {"features_extractor_class": SmallCNN, "features_extractor_kwargs": {"features_dim": 4, "channels": 2}}
    settings = {"buffer_size": 20, "learning_starts": 8, "batch_size": 4, "prioritized_replay": True, "seed": 0}
    model = DQN("CnnPolicy", env, policy_kwargs=extractor | {"net_arch": [4]}, **settings).learn(16)
    model.save("model")
    model.save_replay_buffer("replay")
    np.save("observations", model.replay_buffer.observations[np.arange(16), np.zeros(16, int)])
    with tarfile.open(archive, "x:xz") as packed:
        for path in sorted(Path().iterdir()):
            packed.add(path)


if __name__ == "__main__":
    main()
