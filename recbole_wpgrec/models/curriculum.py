"""What each epoch may learn from, and when the correction is fitted."""

from functools import cached_property

from recbole_wpgrec import parallel
from recbole_wpgrec.data.histories import Histories
from recbole_wpgrec.nn.network import WPGRecNetwork
from recbole_wpgrec.nn.withholding import Withheld

_WITHHELD_SHARE = 0.5  # of the epochs
_REFIT_EPOCHS = 16


class Curriculum:
    """With a correction, the first epochs leave out the newest targets, on which it is fitted."""

    def __init__(
        self, network: WPGRecNetwork, histories: Histories, epochs: int, seed: int
    ) -> None:
        self.network, self.histories, self.seed = network, histories, seed
        self.withholding = max(int(_WITHHELD_SHARE * epochs), 1) if network.correction else 0

    def known(self, epoch: int) -> Histories:
        """The beginning of each user's history. Later items are neither targets nor edges."""
        return self._withheld.earlier if epoch < self.withholding else self.histories

    def finish(self, epoch: int) -> None:
        """Called after each epoch, when the network holds the averaged weights."""
        if epoch >= self.withholding:
            return
        if epoch == self.withholding - 1 or (epoch + 1) % _REFIT_EPOCHS == 0:
            self._withheld.fit_correction()
        elif epoch == 0:  # in case the run stops early
            self._withheld.fit_correction(draft=True)
        parallel.copy_from_first(self.network)  # each process has fitted its own correction

    @cached_property
    def _withheld(self) -> Withheld:
        return Withheld(self.network, self.histories, self.seed)
