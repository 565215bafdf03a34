"""softgauge leaves the program that calls it as it found it."""

import logging
import os
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from softgauge.core.early_stopping import Whole
from softgauge.core.host import ignoring_warnings, quietly


@pytest.mark.slow
def test_two_workspaces_in_threads_or_in_turns_change_no_setting_and_print_nothing(tmp_path):
    # Not what the command line has set in this process.
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("MLFLOW_", "DVC_"))}
    program = [sys.executable, Path(__file__).with_name("host_program.py")]
    done = subprocess.run(program, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False)
    assert (done.stdout, done.stderr, done.returncode) == ("", "", 0)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["first", "second"]


def test_only_this_threads_chatter_is_dropped(caplog):
    def talk(who):
        logging.getLogger("tool.part").warning(who)
        warnings.warn(who, stacklevel=1)

    with warnings.catch_warnings(record=True) as shown:
        warnings.simplefilter("always")
        with quietly("tool"), ignoring_warnings():
            talk("ours")
            logging.getLogger("tool").error("failed")
            logging.getLogger("toolbox").warning("another")
            (host := threading.Thread(target=talk, args=("host",))).start()
            host.join()
        talk("later")
    assert caplog.messages == ["failed", "another", "host", "later"]
    assert [str(each.message) for each in shown] == ["host", "later"]


def test_a_network_trains_the_same_beside_another_and_leaves_torchs_generator_and_threads_alone():
    import torch

    from softgauge.models.training import Recipe, train

    recipe = Recipe(
        build=lambda: torch.nn.Sequential(torch.nn.Dropout(0.5), torch.nn.Linear(8, 1)),
        epoch=lambda _: [np.arange(4)],
        loss=lambda network, _: network(torch.ones(4, 8, device=network[1].weight.device)).square().mean(),
        updates=100,
        learning_rate=0.01,
    )

    def weights(seed):
        return train(recipe, seed, Whole())[1].weight.tolist()

    before = torch.get_rng_state().tolist(), torch.get_num_threads(), torch.backends.cudnn.deterministic
    with ThreadPoolExecutor(2) as threads:
        assert [*threads.map(weights, (1, 2))] == [weights(1), weights(2)]
    assert (torch.get_rng_state().tolist(), torch.get_num_threads(), torch.backends.cudnn.deterministic) == before
