"""What each epoch may learn from, and when the correction is fitted."""

from functools import cached_property

from recbole_wpgrec import parallel
from recbole_wpgrec.data.histories import Histories
from recbole_wpgrec.nn.network import WPGRecNetwork
from recbole_wpgrec.nn.withholding import MOST_EXAMPLES, Withheld

_DRAFT_EXAMPLES = 1_500
_REFIT_EPOCHS = 16


class Curriculum:
    """With a correction, the first epochs leave out the newest targets, on which it is fitted."""

    def __init__(
        self, network: WPGRecNetwork, histories: Histories, epochs: int, seed: int
    ) -> None:
        self.network, self.histories, self.seed = network, histories, seed
        share = network.settings.withheld_share if network.correction else 0
        self.withholding = max(int(share * epochs), 1) if share else 0

    def known(self, epoch: int) -> Histories:
        """The beginning of each user's history. Later items are neither targets nor edges."""
        return self._withheld.earlier if epoch < self.withholding else self.histories

    def finish(self, epoch: int) -> None:
        """Called after each epoch, when the network holds the averaged weights."""
        settings, done = self.network.settings, epoch + 1
        may_stop_early = settings.time_limit or 0 < settings.eval_step < self.withholding
        if done == self.withholding:
            self._fit(MOST_EXAMPLES)
        elif done < self.withholding and may_stop_early:
            if done % _REFIT_EPOCHS == 0:
                self._fit(MOST_EXAMPLES)
            elif done == 1:
                self._fit(_DRAFT_EXAMPLES)

    def _fit(self, examples: int) -> None:
        self._withheld.fit_correction(self.network, examples)
        parallel.copy_from_first(self.network)  # each process has fitted its own correction

    @cached_property
    def _withheld(self) -> Withheld:
        return Withheld(self.histories, self.seed)
