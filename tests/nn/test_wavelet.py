import literal
import numpy as np
import pytest
import torch
from support import histories_of

from recbole_wpgrec.data.batches import Prefixes
from recbole_wpgrec.nn.subbands import Subbands
from recbole_wpgrec.nn.wavelet import WaveletPackets


def transform(signal, wavelet, depth):
    prefixes = Prefixes.whole(histories_of(range(len(signal))), np.array([0]), len(signal))
    items, filters = torch.from_numpy(signal), WaveletPackets(wavelet, depth)()
    return Subbands(prefixes, items, prefixes.tokens, items[:0], filters).values()[0].numpy()


@pytest.mark.parametrize("wavelet", ["haar", "db3", "sym2", "sym8", "coif1", "coif3"])
@pytest.mark.parametrize("depth", [1, 2, 3])
@pytest.mark.parametrize("length", [1, 2, 3, 7, 54])
def test_transform_is_pywavelets_packet_tree(wavelet, depth, length):
    signal = np.random.default_rng(0).normal(size=(length, 3))
    bands = transform(signal, wavelet, depth)
    np.testing.assert_allclose(bands, literal.subbands(signal, wavelet, depth), atol=1e-10)


@pytest.mark.parametrize("wavelet", ["haar", "sym4", "coif2"])
def test_bands_share_an_impulses_energy_and_keep_its_time(wavelet):
    energy = transform(np.eye(201)[:, [100]], wavelet, 3)[..., 0] ** 2
    assert energy.sum() == pytest.approx(1)
    assert np.abs(energy @ np.arange(201) / energy.sum(1) - 100).max() <= 0.5 + 1e-9


def test_depth_zero_is_the_identity():
    np.testing.assert_array_equal(transform(np.eye(4), "sym2", 0), [np.eye(4)])
