"""The one reader of samples, in the forms that people keep them in."""

from qnn._tools.samples.feeds import Feeds, Sample, fits, refuse_sequences
from qnn._tools.samples.folders import data_files, files_named
from qnn._tools.samples.preparation import OPTIONS, Preparation
from qnn._tools.samples.reader import Data, Samples
from qnn._tools.samples.spool import Spool
from qnn._tools.samples.tokens import TOKENS, is_decoder, made_up_call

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
    "files_named",
    "fits",
    "is_decoder",
    "made_up_call",
    "refuse_sequences",
]
