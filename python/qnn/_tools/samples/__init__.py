"""The one reader of samples, in the forms that people keep them in."""

from qnn._tools.samples.feeds import Feeds, Sample, fits
from qnn._tools.samples.folders import data_files
from qnn._tools.samples.preparation import OPTIONS, Preparation, read_config
from qnn._tools.samples.reader import Data, Samples
from qnn._tools.samples.spool import Spool
from qnn._tools.samples.text import TOKENS, is_decoder

__all__ = [
    "OPTIONS",
    "TOKENS",
    "Data",
    "Feeds",
    "Preparation",
    "Sample",
    "Samples",
    "Spool",
    "data_files",
    "fits",
    "is_decoder",
    "read_config",
]
