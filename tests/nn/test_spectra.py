import numpy as np
import pytest
import torch
from support import histories_of
from torch.testing import assert_close

from recbole_wpgrec.data.batches import Prefixes
from recbole_wpgrec.nn.spectra import power_spectra
from recbole_wpgrec.nn.subbands import Subbands

HISTORIES = histories_of(range(40), range(3), range(9))
USERS, SIZES = np.repeat([0, 1, 2], [40, 3, 2]), np.r_[1:41, 1:4, 5, 9]


def by_hand(signal, filters):
    """Mirror the signal, and slide each filter along it."""
    taps = filters.shape[1]
    steps = np.pad(np.arange(len(signal)), (taps // 2, (taps - 1) // 2), "symmetric")
    return torch.einsum("bi,tdi->btd", filters, signal[steps].unfold(0, taps, 1))


@pytest.mark.parametrize("taps", [1, 2, 5, 15, 41])
@pytest.mark.parametrize("tau", [0, 1, 9])
@pytest.mark.parametrize("window", [4, 25])
def test_any_filter_bank_gives_its_subbands_their_spectra_and_its_gradient(taps, tau, window):
    torch.manual_seed(0)
    prefixes = Prefixes.of(HISTORIES, USERS, SIZES, window, run_size=8)
    items, boundary, filters = (
        torch.randn(shape, dtype=torch.float64, requires_grad=True)
        for shape in [(len(prefixes.tokens), 3), (2 * tau, 3), (3, taps)]
    )
    subbands = Subbands(prefixes, items, np.arange(len(items)), boundary, filters)
    values, spectra, found, expected = subbands.values(), power_spectra(subbands), [], []
    for row, (start, length) in enumerate(zip(prefixes.starts, prefixes.lengths, strict=True)):
        z = by_hand(torch.cat([boundary[:tau], items[start:][:length], boundary[tau:]]), filters)
        assert_close(values[row, :, -z.shape[1] :], z)
        assert not values[row, :, : -z.shape[1]].any()
        expected.append(torch.fft.rfft(z, dim=1, norm="ortho").abs().square().sum(2))
        found.append(spectra[row, :, : z.shape[1] // 2 + 1])
    assert_close(found, expected)
    totals = (torch.cat(powers, 1).log1p().sum() for powers in (found, expected))
    assert_close(*(torch.autograd.grad(total, [items, filters]) for total in totals))


@pytest.mark.parametrize("length", [5, 70])
def test_spectra_follow_fixed_filters_that_are_changed_in_place(length):
    prefixes = Prefixes.whole(histories_of(range(length)), np.array([0]), length)
    items, filters = (torch.randn(shape, dtype=torch.float64) for shape in [(length, 3), (2, 5)])
    for _ in range(2):
        subbands = Subbands(prefixes, items, prefixes.tokens, items[:0], filters.normal_())
        spectrum = torch.fft.rfft(by_hand(items, filters), dim=1, norm="ortho")
        assert_close(power_spectra(subbands)[0], spectrum.abs().square().sum(2))
