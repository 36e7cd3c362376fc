from .describe import describe_representation as describe_representation
from .find import find_representation as find_representation
from .result import Constituent as Constituent
from .result import NoRepresentation as NoRepresentation
from .result import Representation as Representation
