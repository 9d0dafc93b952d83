"""Names that have moved."""

from recbole_wpgrec.experiments.machine import peak_memory_mb as peak_memory_mb
from recbole_wpgrec.folders import CHECKPOINT as CHECKPOINT
