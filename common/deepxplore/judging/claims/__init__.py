"""A claim is what a finding must show."""

from .base import Claim
from .change import Change
from .difference import Difference
from .disagreement import Disagreement
from .new_coverage import NewCoverage
from .new_range import NewRange
