"""Fewer updates for the networks, where a test needs a sound model and not the best one."""

from unittest.mock import patch

from softgauge.candidates.point_network import SCTCN_SPACE
from softgauge.core.sensor import Choice
from softgauge.features.series_kind import DSTED_SPACE
from softgauge.kinds.stockline.kind import CNN_LSTM_SPACE


def shorten_the_papers_networks():
    """For the rest of this process. A time budget would make their accuracy depend on the machine's load."""
    for space, updates in ((DSTED_SPACE, 40), (SCTCN_SPACE, 20), (CNN_LSTM_SPACE, 60)):
        space["updates"] = Choice((updates,))


def short_echo_finder():
    """A context in which a stockline with a budget of one second fits its echo finder in 40 updates, not 150."""
    return patch("softgauge.kinds.stockline.fit_track.FEWEST_UPDATES", 40)
