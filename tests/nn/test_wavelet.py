import literal
import numpy as np
import pytest

from recbole_wpgrec.nn.wavelet import packet_matrices


@pytest.mark.parametrize("wavelet", ["haar", "db3", "sym2", "sym8", "coif1", "coif3"])
@pytest.mark.parametrize("depth", [1, 2, 3])
@pytest.mark.parametrize("length", [1, 2, 3, 7, 54])
def test_transform_is_pywavelets_packet_tree(wavelet, depth, length):
    signal = np.random.default_rng(0).normal(size=(length, 3))
    bands = packet_matrices(wavelet, depth, length) @ signal
    np.testing.assert_allclose(bands, literal.subbands(signal, wavelet, depth), atol=1e-10)


@pytest.mark.parametrize("wavelet", ["haar", "sym4", "coif2"])
def test_bands_share_an_impulses_energy_and_keep_its_time(wavelet):
    energy = packet_matrices(wavelet, 3, 201)[:, :, 100] ** 2
    assert energy.sum() == pytest.approx(1)
    assert np.abs(energy @ np.arange(201) / energy.sum(1) - 100).max() <= 0.5 + 1e-9


def test_depth_zero_is_the_identity():
    np.testing.assert_array_equal(packet_matrices("sym2", 0, 4), [np.eye(4)])
