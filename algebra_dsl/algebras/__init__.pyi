from .arguments import Arguments as Arguments
from .base import Algebra as Algebra
from .base import GeneratorMatrices as GeneratorMatrices
from .base import Property as Property
from .base import Verdict as Verdict
from .registry import Context as Context
from .registry import register_algebra as register_algebra
from .shared.pinning import LearnedWords as LearnedWords
