"""What each epoch may learn from, and when the correction is fitted."""

from recbole_wpgrec import parallel
from recbole_wpgrec.data.histories import Histories
from recbole_wpgrec.nn.network import WPGRecNetwork
from recbole_wpgrec.nn.withholding import MOST_EXAMPLES, Period, fit_correction, withheld_periods

_DRAFT_EXAMPLES = 1_500
_REFIT_EPOCHS = 16


class Curriculum:
    """With a correction, the first epochs leave out the newest rows, on which it is fitted.

    If those are several periods, the network catches up on one after the other, and the
    correction goes on to the next each time.
    """

    def __init__(
        self, network: WPGRecNetwork, histories: Histories, epochs: int, seed: int
    ) -> None:
        self.network, self.histories, self.seed = network, histories, seed
        self.periods: list[Period] = []  # the one that is withheld in each of the first epochs
        if network.correction and (share := network.settings.withheld_share):
            self.periods = withheld_periods(histories, seed, max(int(share * epochs), 1))

    def known(self, epoch: int) -> Histories:
        """The beginning of each user's history. Later items are neither targets nor edges."""
        return self.periods[epoch].earlier if epoch < len(self.periods) else self.histories

    def finish(self, epoch: int) -> None:
        """Called after each epoch, when the network holds the averaged weights."""
        if wanted := self._examples_after(epoch):
            period = self.periods[epoch]
            scorer, afresh = period.scorer(self.network), period is self.periods[0]
            fit_correction(scorer, period.queries, self.seed, afresh, wanted)
            parallel.copy_from_first(self.network)  # each process has fitted its own correction

    def _examples_after(self, epoch: int) -> int:
        """A period's last epoch fits the correction. So do a few before, if it may be needed."""
        settings, done = self.network.settings, epoch + 1
        if done > len(self.periods):
            return 0
        if done == len(self.periods) or self.periods[done] is not self.periods[epoch]:
            return MOST_EXAMPLES
        if not (settings.time_limit or 0 < settings.eval_step < len(self.periods)):
            return 0
        return _DRAFT_EXAMPLES if done == 1 else 0 if done % _REFIT_EPOCHS else MOST_EXAMPLES
